package box_test

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/want"
)

func withDeadline(t *testing.T, then events.Teardown) scene {
	return empty(t).up(protocol.BootRequest{Deadline: &events.Deadline{AfterMs: 60_000, Then: then}})
}

// wantDeadlineIn lets that much time pass, and checks that the event comes at its very end.
func (s scene) wantDeadlineIn(d time.Duration, event string) {
	s.T.Helper()
	s.Story()
	s.Pass(d - time.Second)
	s.told("")
	s.Pass(time.Second)
	s.told(event)
}

func TestADeadlineOutlastsARestartAndDoesWhatItSays(t *testing.T) {
	for then, event := range map[events.Teardown]string{
		events.TeardownDestroy: "box.remove_requested", events.TeardownPause: "box.pause_requested", events.TeardownSleep: "box.sleep_requested",
	} {
		s := withDeadline(t, then)
		due := s.reason("deadline").Due
		s.Pass(20 * time.Second)
		s.Restart()
		want.Equal(t, s.reason("deadline").Due, due)
		s.wantDeadlineIn(40*time.Second, event)
		s.WantEqualReplay()
	}
}

func TestEachWakingHasTheFirstStretchOrOneThatWasSetForIt(t *testing.T) {
	s := withDeadline(t, events.TeardownPause)
	wake := func() {
		s.Must(box.Power{Box: "dev", To: events.PowerRunning})
		s.work(box.ActionResume, &events.BoxResumed{Boot: "first"})
	}
	s.Must(box.SetDeadline{Box: "dev", AfterMs: 600_000})
	s.Must(box.Power{Box: "dev", To: events.PowerPaused})
	s.work(box.ActionPause, &events.BoxPaused{})
	wake()
	s.wantDeadlineIn(time.Minute, "box.pause_requested")

	s.Must(box.SetDeadline{Box: "dev", AfterMs: 5000, AtLeast: true})
	s.work(box.ActionPause, &events.BoxPaused{})
	wake()
	s.Must(box.SetDeadline{Box: "dev", AfterMs: 1000, AtLeast: true})
	s.wantDeadlineIn(5*time.Second, "box.pause_requested")
}

func TestABoxThatCannotBeStoppedIsTriedAgainLater(t *testing.T) {
	s := withDeadline(t, events.TeardownPause)
	s.Pass(time.Minute)
	s.work(box.ActionPause, &events.BoxPauseFailed{Error: events.Failure{Code: string(protocol.CodeCannotEnforce)}})
	s.wantDeadlineIn(time.Minute, "box.pause_requested")
}

func TestAnyBoxCanGetADeadlineWithinItsLifeAndLoseIt(t *testing.T) {
	s := empty(t).up(protocol.BootRequest{TTLMs: 3_600_000})
	for _, refused := range []box.SetDeadline{{Box: "dev", AfterMs: 3_600_001}, {Box: "dev", AfterMs: -2}, {Box: "dev", AfterMs: 1, Then: "melt"}} {
		s.Refused(protocol.CodeInvalidRequest, refused)
	}
	s.Must(box.SetDeadline{Box: "dev", AfterMs: 5000})
	s.Must(box.SetDeadline{Box: "dev", AfterMs: protocol.NoTTL})
	s.Pass(time.Minute)
	s.told("box.deadline_set box.deadline_set")
	s.Must(box.SetDeadline{Box: "dev", AfterMs: 5000, Then: events.TeardownSleep})
	s.wantDeadlineIn(5*time.Second, "box.sleep_requested")
}
