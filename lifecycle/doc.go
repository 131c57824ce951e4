// Package lifecycle starts the parts of a process in dependency order, and stops them in
// one shutdown whose longest duration is known.
//
// Most services need only these calls:
//
//	app := lifecycle.New()
//	lifecycle.Defer(app, "db", db.Close)
//	lifecycle.Add(app, "api", httpserver.New(srv))
//	app.Worker("consumer", consume)
//	app.Main()
//
// [Add] adds a server, [App.Worker] a background loop, and [Defer] what a defer statement would
// have closed. [App.Main] starts the parts and waits for a signal. It then stops the servers, the
// workers and the closers, in that order, and exits. [App.Plan] shows the order and the limits.
//
// Use one App for the whole process. With one App for each server, the first to finish
// would exit, or close a shared pool, under the others.
//
// # Other kinds of part
//
// [App.Every] and [App.OnSchedule] add periodic jobs, [App.Once] a task such as a migration,
// and [App.Lease] a lease that lets only one replica do some work. [App.Check] adds a health
// check, [App.Announce] an entry in a registry, and [App.OnReload] a reload hook. [Component],
// [Runner] and [Running] add things that have methods to start and stop them. [Open] adds a pool that
// the app opens, [After] makes a part wait for another, and [Handle.Get] reads such a pool.
//
// # Phases
//
// An app passes through these phases once. All from pre-stop on are the shutdown.
//
//	startup ──► run ──► pre-stop ──► drain ──► force ──► close ──► flush
//	   │             ▲               ▲    │              ▲
//	   │         Stopping            │    └─ all done ───┘
//	   └─── failed or stopped ───────┘
//
// In pre-stop the app is no longer ready, but serves everything. In drain the servers take
// no new work, and work in flight finishes. Force cuts what is left. Close runs the closers,
// dependants first. Flush lets observers export what they saw. The whole takes no longer than
// [App.MaxShutdown], and the [Report] names whatever was cut, lost or abandoned.
//
// # The states of a part
//
//	waiting ──► starting ──► up ──► draining ──► closing ──► stopped
//
// A pool goes from up to closing, and a part that never comes up goes straight to stopped.
// [PartStatus] shows more precise words for a part that is retrying, is waiting for a lease,
// has finished or has failed. A failed part is still stopped and closed if it had come up.
//
// # For authors of adapters
//
// A [Server] of your own runs each request with [Do], and has a [Host]. Package netserver does the
// work for anything that serves a net.Listener.
//
// [App.Observe], [App.Watch] and [App.Warn] serve code that is attached to an app.
//
// # For contributors
//
// Three locks may be held together, and are taken in this order: the graph's, health's, and
// the journal's. Every other lock guards the fields that stand below it in its struct, and
// nothing else is locked while it is held. No function of a user's is called under any lock.
package lifecycle
