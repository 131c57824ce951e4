package integration

import (
	"syscall"

	"github.com/lastcall/lastcall/internal/testkit"
)

const patience = testkit.Patience

var (
	must        = testkit.Must
	unavailable = testkit.Unavailable
	need        = testkit.Need
	eventually  = testkit.Eventually
)

func (p *process) printed() string           { return p.Output() }
func (p *process) awaitText(text string)     { p.AwaitText(text, 1) }
func (p *process) wantText(wanted ...string) { p.WantText(wanted...) }
func (p *process) signal(sig syscall.Signal) { p.Signal(sig) }
