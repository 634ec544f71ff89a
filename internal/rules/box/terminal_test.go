package box_test

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/want"
)

func openTerminal(id string, asked events.Terminal) box.OpenTerminal {
	return box.OpenTerminal{StartExec: box.StartExec{ID: id, Box: "dev", Request: events.ExecRequested{Terminal: &asked}}}
}

func TestATerminalIsJoinedByItsNameOrAsTheOnlyOne(t *testing.T) {
	s := running(t, "")
	opened := func(c box.OpenTerminal) [2]string {
		answer := s.Must(c).(protocol.Terminal)
		return [2]string{answer.Name, answer.Exec}
	}
	want.Equal(t, opened(openTerminal("e1", events.Terminal{})), [2]string{"1", "e1"})
	want.Equal(t, opened(openTerminal("e2", events.Terminal{Shell: true})), [2]string{"1", "e1"})
	want.Equal(t, opened(openTerminal("e3", events.Terminal{})), [2]string{"2", "e3"})
	want.Equal(t, opened(openTerminal("e4", events.Terminal{Name: "2"})), [2]string{"2", "e3"})
	s.Refused(protocol.CodeInvalidRequest, openTerminal("e5", events.Terminal{Shell: true}))
	s.Refused(protocol.CodeInvalidRequest, openTerminal("e5", events.Terminal{Name: "1", Record: true}))
	taken := openTerminal("e5", events.Terminal{Name: "1"})
	taken.New = true
	s.Refused(protocol.CodeNameInUse, taken)
	s.work(box.ActionExec, exited)
	want.Equal(t, opened(taken), [2]string{"1", "e5"})
}

func TestARunInATerminalKeepsItsBoxUntilTheCommandEnds(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{Holder: "run", LeaseMs: 5000, HolderExtends: true, TTLMs: 60_000, IdleMs: new(int64(1000))})
	open := openTerminal("e1", events.Terminal{})
	open.Request.Holder, open.Request.Detach = "run", true
	s.Must(open)
	s.Must(box.Attach{Box: "dev", Holder: "run"})
	s.Must(box.JoinTerminal{Exec: "e1", Connection: "c1"})
	s.told("exec.requested box.attached terminal.joined")
	s.Pass(20 * time.Second)
	s.told("terminal.left")
	want.Contains(t, s.reason("holder").Text, "until command e1 ends")
	want.Contains(t, s.reason("terminal").Text, "has no viewer; it counts as a running command")
	s.Pass(45 * time.Second)
	s.told("box.extended")
	attempts := s.Workers.TakeAll()
	s.Finish(attempts[len(attempts)-1], exited)
	s.told("exec.finished box.detached box.closed box.pause_requested")
}

func TestAShellIsWorkOnlyWhileItHasAViewer(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{IdleMs: new(int64(2000))})
	s.Must(openTerminal("e1", events.Terminal{Shell: true}))
	s.take(box.ActionExec)
	s.Must(box.JoinTerminal{Exec: "e1", Connection: "c1"})
	s.Pass(10 * time.Second)
	s.Must(box.TerminalHeartbeat{Exec: "e1", Connection: "c1"})
	s.Pass(10 * time.Second)
	want.Contains(t, s.reason("terminal").Text, "viewers: ")
	s.Must(box.LeaveTerminal{Exec: "e1", Left: events.TerminalLeft{Connection: "c1"}})
	s.Pass(time.Second)
	s.told("exec.requested terminal.joined terminal.left")
	s.Pass(time.Second)
	s.work(box.ActionPause, &events.BoxPaused{})
	s.told("box.pause_requested box.paused")
	s.Must(box.JoinTerminal{Exec: "e1", Connection: "c2"})
	s.told("terminal.joined box.wanted box.resume_requested")
}

func TestAClosingBoxHangsUpAShellOnceItsViewerHasLeft(t *testing.T) {
	s := running(t, "owner")
	s.Must(openTerminal("e1", events.Terminal{Shell: true}))
	shell := s.take(box.ActionExec)
	s.Must(box.JoinTerminal{Exec: "e1", Connection: "c1"})
	s.Must(box.Detach{Box: "dev", Holder: "owner"})
	s.told("exec.requested terminal.joined box.detached box.closed")
	s.Must(box.LeaveTerminal{Exec: "e1", Left: events.TerminalLeft{Connection: "c1"}})
	s.told("terminal.left exec.cancel_requested")
	s.Finish(shell, &events.ExecFinished{Signal: 1})
	s.told("exec.finished box.remove_requested")
}

func TestRemovalEndsAShellWithoutAViewer(t *testing.T) {
	s := running(t, "")
	s.Must(openTerminal("e1", events.Terminal{Shell: true}))
	s.Must(box.Remove{Box: "dev"})
	s.told("exec.requested box.remove_requested exec.finished")
}

func TestATerminalExtendsItsBoxOnlyWithinItsOwnersCapAndToken(t *testing.T) {
	for _, revoked := range []bool{false, true} {
		s := team(t, events.Quota{MaxTTLMs: 90_000}, protocol.BootRequest{Holder: "run", HolderExtends: true, TTLMs: 60_000})
		open := openTerminal("e1", events.Terminal{})
		open.Request.Holder, open.Request.Detach = "run", true
		s.as("owner", "", open)
		if revoked {
			s.Must(access.Revoke{Name: "owner"})
		}
		s.Pass(61 * time.Second)
		want.Equal(t, s.box().Leaving(), revoked)
		s.Pass(30 * time.Second)
		want.Equal(t, s.box().EndReason, events.ReasonExpired)
	}
}
