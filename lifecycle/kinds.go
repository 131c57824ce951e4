package lifecycle

type kind uint8

const (
	kindServer kind = iota
	kindResource
	kindWorker
	kindRunning
	kindJob
	kindOnce
	kindLease
	kindCheck
	kindAnnouncement
	kindReload
)

// traits are all that the start, the shutdown and health know about a kind of part.
type traits struct {
	name    string
	options []string // It takes these, besides After, StopBefore and Optional.
	setback string   // This is its state while it is up and waits to try again.

	// serves says that it takes requests. It stops in the drain phase and no earlier, its
	// requests are traffic, and readiness waits for its start even if it is optional.
	serves bool
	// feeds says that workers stop after it, as they do after the servers.
	feeds bool
	// dependable says that other parts may name it in After or StopBefore.
	dependable bool
	// mayStopLast says that it takes StopLast.
	mayStopLast bool
	// unproven says that it is unhealthy until it has given a verdict.
	unproven bool
	// bystander says that the parts that it depends on stop without waiting for it.
	bystander bool
	// unrecorded says that its drain has nothing to tell, and is not a step.
	unrecorded bool
	// expendable says that abandoning it is only a warning.
	expendable bool
	// spared says that its setbacks make the app degraded and leave it ready.
	spared bool
	// mustFinish says that the exit code is 1 unless it has finished.
	mustFinish bool
}

var kinds = [...]traits{
	kindServer:       {name: KindServer, options: []string{"Retry"}, serves: true, dependable: true, mayStopLast: true},
	kindResource:     {name: KindResource, options: []string{"Retry"}, dependable: true},
	kindWorker:       {name: KindWorker, options: []string{"Restart", "RestartForever", "ReportsReady", "Endless", "WhileHolding", "StopFirst"}, setback: StateRestarting, dependable: true, mayStopLast: true},
	kindRunning:      {name: KindWorker, dependable: true},
	kindJob:          {name: KindJob, options: []string{"Thresholds", "Jitter", "RunTimeout", "SkipFirstRun", "Remember", "WhileHolding"}, feeds: true, spared: true},
	kindOnce:         {name: KindOnce, options: []string{"RunTimeout", "WhileHolding"}, feeds: true, mustFinish: true},
	kindLease:        {name: KindLease, options: []string{"ReadyWhileLeading"}, setback: StateRetrying, expendable: true, spared: true},
	kindCheck:        {name: KindCheck, options: []string{"Timing", "Thresholds", "Liveness"}, unproven: true, bystander: true, unrecorded: true, expendable: true},
	kindAnnouncement: {name: KindAnnouncement, options: []string{"Retry", "Reannounce"}, setback: StateRetrying, expendable: true, spared: true},
	kindReload:       {name: KindReload, unrecorded: true},
}
