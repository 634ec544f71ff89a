package box_test

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/envfile"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/environment"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/want"
)

const quietTime = 5 * time.Minute

func fromImage(t *testing.T) scene {
	s := empty(t)
	s.Must(boot("b1", protocol.BootRequest{Name: "dev", Image: "base"}))
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "1", Image: "base@1"})
	return s
}

func (s scene) approve(name string) {
	section := events.Section{Name: name, Hash: envfile.Hash(name)}
	s.Must(environment.Propose{Box: "dev", EnvironmentProposed: events.EnvironmentProposed{Section: section}})
	s.Must(environment.Approve{Box: "dev", Name: name, Hash: section.Hash})
}

// build does what the worker of a build does, with no steps.
func (s scene) build(builder string) {
	claim := s.take(environment.ActionBuild)
	job := environment.Job{Box: "b1", Position: claim.Action.ID}
	s.Must(environment.Advance{Job: job, Record: &events.EnvironmentComposed{Builder: builder}, Command: boot(builder, protocol.BootRequest{})})
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "1"})
	s.Must(environment.Advance{Job: job, Record: &events.EnvironmentCommitStarted{}})
	s.Finish(claim, &events.EnvironmentBuilt{Image: "image of " + builder})
	s.work(box.ActionRemove, &events.BoxRemoved{})
}

func (s scene) failWith(code protocol.Code, kind string) {
	s.Report(s.take(kind), rules.Outcome{Err: protocol.Errorf(code, "wait", "planted")})
}

func (s scene) environment() (described protocol.Environment) {
	s.Read(func(v *state.View) { described = environment.Describe(v, "b1") })
	return described
}

func TestBlocksArePreparedUnaskedOnceTheyHaveStoodStillAndThereIsRoom(t *testing.T) {
	t.Parallel()
	s := fromImage(t)
	s.approve("a")
	s.Pass(time.Minute)
	s.approve("b")
	s.Restart()
	s.wantDeadlineIn(quietTime, "environment.build_requested")
	s.failWith(protocol.CodeDiskFull, environment.ActionBuild)
	s.wantDeadlineIn(quietTime, "environment.build_requested")
	s.build("builder")
	want.Equal(t, []any{s.box().Swap == nil, s.box().Spec.PinnedImage, s.environment().PrepareAt.IsZero()}, []any{true, "base@1", true})

	s.approve("c")
	s.Must(environment.Pin{Box: "dev", Pinned: true})
	s.wantDeadlineIn(quietTime, "environment.preparation_skipped")
	s.Must(environment.Pin{Box: "dev"})
	s.wantDeadlineIn(quietTime, "environment.build_requested")
	s.failWith(protocol.CodeBuildFailed, environment.ActionBuild)
	want.Equal(t, s.environment().PrepareAt.IsZero(), true)
	s.WantEqualReplay()
}

func TestAFailedSwapOrRollbackLeavesTheBoxOnItsSystemAndCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	s := fromImage(t)
	s.approve("a")
	s.Must(environment.Rebuild{Box: "dev"})
	s.build("builder")
	for _, c := range []struct {
		again    rules.Command
		from, to string
	}{{environment.Rebuild{Box: "dev"}, "base@1", "image of builder"}, {environment.Rollback{Box: "dev"}, "image of builder", "base@1"}} {
		if s.box().Swap == nil {
			s.Must(c.again)
		}
		s.work(box.ActionSleep, &events.BoxSlept{})
		s.Refused(protocol.CodeUnavailable, c.again)
		s.failWith(protocol.CodeCannotEnforce, box.ActionSwap)
		s.work(box.ActionSleep, &events.BoxSlept{})
		s.work(box.ActionResume, &events.BoxResumed{Boot: "2"})
		want.Equal(t, []any{s.box().State, s.box().Spec.PinnedImage, s.environment().RebuildError.Message}, []any{protocol.BoxRunning, c.from, "planted"})

		s.Must(c.again)
		s.work(box.ActionSleep, &events.BoxSlept{})
		s.work(box.ActionSwap, &events.BoxSwapped{Boot: "3"})
		want.Equal(t, []any{s.box().State, s.box().Spec.PinnedImage, s.environment().RebuildError == nil}, []any{protocol.BoxRunning, c.to, true})
	}
	s.WantEqualReplay()
}
