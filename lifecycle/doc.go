// Package lifecycle starts the parts of a process in dependency order and stops
// them in one bounded run.
//
// An [App] holds parts: servers ([Add]), pools and clients ([Open],
// [App.OnClose]), workers ([App.Worker]), periodic jobs ([App.Every]) and health
// checks ([App.Check]). It passes through these phases, once:
//
//	startup ──► run ──► pre-stop ──► drain ──► force ──► close ──► flush
//	   │             ▲               ▲    │              ▲
//	   │         Stopping            │    └─ all done ───┘
//	   └─── failed or stopped ───────┘
//
// In pre-stop the app is no longer ready but serves everything. In drain the
// servers close admission, Draining fires and work in flight finishes. Force
// cuts what is left. Close runs the closers, dependants first. Flush lets
// observers export what they saw.
//
// The app keeps four promises:
//
//   - Ready means that every required part has started and every port is bound.
//   - A request that reached the process is answered, refused in a way that is
//     safe to retry, or cut at the deadline and named in the [Report].
//   - The run takes no longer than [App.MaxShutdown].
//   - A pool closes once, after its last user. Only work that was abandoned at
//     its limit can outlive it, and the report names that too.
//
// Use one App for the whole process. With one App for each server, the first to
// finish would exit, or close a shared pool, under the others.
package lifecycle
