package box

import (
	"slices"
	"strings"
)

func (x *explainer) terminal(exec Exec, doing string) {
	asked, viewers := exec.Request.Terminal, "no viewer"
	if watchers := exec.watchers(); len(watchers) > 0 {
		viewers = "viewers: " + strings.Join(watchers, ", ")
	}
	then := "it counts as a running command, viewed or not"
	switch {
	case slices.Contains(x.box.Resting, exec.ID):
		then = "a shell without one keeps the box neither from pausing nor from closing"
	case asked.Shell:
		then = "a shell keeps the box in use while it has one"
	}
	x.fact("terminal", exec.Requested.Position, "terminal %s, which %s started %s, %s, and has %s; %s; `berth term %s %s` joins it",
		asked.Name, exec.Actor, x.when(exec.Requested.Time), doing, viewers, then, x.box.label(), asked.Name)
}

// tiedHolder tells of a holder who stays for as long as a terminal's command runs.
func (x *explainer) tiedHolder(a Attachment, then string) {
	x.fact("holder", a.Position, "%s is attached (by %s) until command %s ends, whether or not anyone views its terminal%s", a.Holder, a.Actor, a.Terminal, then)
}
