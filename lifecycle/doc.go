// Package lifecycle starts the parts of a process in dependency order and stops
// them in one bounded run.
//
// An [App] holds parts: servers ([Add]), pools and clients ([Open],
// [App.OnClose]), workers ([App.Worker]), periodic jobs ([App.Every]), health
// checks ([App.Check]), announcements ([App.Announce]) and reload hooks
// ([App.OnReload]). It passes through these phases, once:
//
//	startup ──► run ──► pre-stop ──► drain ──► force ──► close ──► flush
//	   │             ▲               ▲    │              ▲
//	   │         Stopping            │    └─ all done ───┘
//	   └─── failed or stopped ───────┘
//
// In pre-stop the app is no longer ready but serves everything. In drain the
// servers close admission, Draining fires and work in flight finishes. Force
// cuts what is left. Close runs the closers, dependants first. Flush lets
// observers export what they saw. The whole takes no longer than
// [App.MaxShutdown], and the [Report] names whatever was cut, lost or abandoned.
//
// Use one App for the whole process. With one App for each server, the first to
// finish would exit, or close a shared pool, under the others.
//
// # The states of a part
//
//	waiting ──► starting ──► up ──► draining ──► closing ──► stopped
//	               │         ▲│▲       ▲            ▲
//	               ▼         ││▼       │            │
//	            retrying ────┘│restarting           │
//	                          └──► finished ────────┘
//
// A resource goes from up to closing. A part that never comes up goes straight to
// stopped. Only workers restart and finish. A part that could not start, or has
// died, is shown as "failed", and is still stopped and closed if it had come up.
//
// # Adapters
//
// A [Server] or an observer of your own needs nothing that is not exported. See
// [Host] and [Task] for servers, and [App.Observe], [App.Watch], [App.Warn] and
// [App.Refuse] for the rest. Package netserver does the work for anything that
// serves a net.Listener.
package lifecycle
