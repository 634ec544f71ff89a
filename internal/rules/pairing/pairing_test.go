package pairing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

const gib = 1 << 30

var dev = protocol.PairingRequest{Box: "b1"}

// scene has a running box, b1, with which the admin's device d1 is paired as p1.
type scene struct{ *testrig.Rig }

func paired(t *testing.T, mode events.PairingMode) scene {
	s := scene{testrig.New(t)}
	s.Must(box.Boot{ID: "b1", Node: testrig.Node, Request: protocol.BootRequest{Name: "dev", Provider: "local", TTLMs: protocol.NoTTL}})
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "1"})
	s.enrol(testrig.Actor, "d1")
	s.install(testrig.Actor, "d1", "p1", mode)
	s.Story()
	return s
}

func (s scene) as(actor string, command rules.Command) {
	s.T.Helper()
	_, err := s.DoAs(actor, command)
	want.NoError(s.T, err)
}

func (s scene) enrol(owner, id string) {
	s.as(owner, device.Invite{ID: id, Hash: "join " + id})
	s.Must(device.Enrol{Hash: "join " + id, Request: protocol.EnrolRequest{Name: id, Fingerprint: fmt.Sprintf("%064x", id)}})
}

func (s scene) install(owner, machine, id string, mode events.PairingMode) {
	s.as(owner, errand.Give{ID: id, Answering: machine, Request: protocol.DeviceCommandRequest{Device: machine, Command: protocol.CommandSyncInstall, Box: new("b1"), Mode: mode}})
	s.Must(errand.Finish{ID: id, LocalDir: "/site", Result: events.DeviceCommandFinished{OK: true}})
}

func (s scene) work(kind string, result events.Payload) {
	s.T.Helper()
	s.Finish(s.Workers.Take(s.T, kind), result)
}

func (s scene) pairing(id string) (described protocol.Pairing) {
	s.Read(func(v *state.View) {
		row, _ := pairing.Pairings.Get(v, id)
		described = row.Describe(v)
	})
	return described
}

func (s scene) wantHeld(holds ...events.Hold) {
	s.T.Helper()
	want.Equal(s.T, fmt.Sprint(s.pairing("p1").HeldBy), fmt.Sprint(holds))
}

func (s scene) box() (row box.Box) {
	s.Read(func(v *state.View) { row, _ = box.Boxes.Get(v, "b1") })
	return row
}

func (s scene) observe(finding events.Payload) {
	s.Must(box.Observe{Box: "b1", Changed: s.box().Changed, Finding: finding})
}

func (s scene) disk(reading *events.DiskReading) {
	s.Must(pairing.Observe{Device: "d1", Sightings: map[string]pairing.Sighting{"p1": {Disk: reading}}})
}

func (s scene) transfer(name string, release bool) {
	s.Must(pairing.Transfer{For: testrig.Actor, HoldSyncRequest: protocol.HoldSyncRequest{PairingRequest: dev, Transfer: name, Release: release}})
}

func (s scene) remove(removed events.BoxRemoved) {
	s.Must(box.Remove{Box: "b1"})
	s.work(box.ActionRemove, &removed)
}

// causes has each hold's real cause and its real end, in an order in which they can happen.
var causes = []struct {
	hold        events.Hold
	place, lift func(scene)
}{
	{events.HoldUnreachable, func(s scene) { s.Pass(time.Hour) }, func(s scene) { s.Must(pairing.Answered{Pairing: "p1"}) }},
	{events.HoldOwner, func(s scene) { s.Must(pairing.Pause{PairingRequest: dev, Paused: true}) }, func(s scene) { s.Must(pairing.Pause{PairingRequest: dev}) }},
	{events.HoldLowDisk, func(s scene) { s.disk(&events.DiskReading{TotalBytes: gib}) }, func(s scene) { s.disk(&events.DiskReading{FreeBytes: 7 * gib, TotalBytes: 9 * gib}) }},
	{events.HoldTransfer, func(s scene) { s.transfer("t", false) }, func(s scene) { s.transfer("t", true) }},
	{events.HoldSwap, func(s scene) {
		s.Must(box.Power{Box: "b1", To: events.PowerRestarted})
		s.work(box.ActionSleep, &events.BoxSlept{})
		s.Report(s.Workers.Take(s.T, box.ActionResume), rules.Outcome{Err: protocol.Errorf(protocol.CodeCannotEnforce, "wait", "planted")})
	}, func(s scene) {
		s.Must(box.Power{Box: "b1", To: events.PowerRunning})
		s.work(box.ActionResume, &events.BoxResumed{Boot: "2"})
	}},
	{events.HoldMissing, func(s scene) { s.observe(&events.BoxGone{}) }, func(s scene) { s.observe(&events.BoxObserved{State: string(protocol.BoxAsleep)}) }},
	{events.HoldTrashed, func(s scene) { s.remove(events.BoxRemoved{RestorePoint: "b1-0"}) }, func(s scene) { s.Must(box.Undelete{Box: "b1"}) }},
	{events.HoldGone, func(s scene) { s.remove(events.BoxRemoved{}) }, nil},
}

func TestLiftingAHoldByItsCauseLeavesEachOther(t *testing.T) {
	ended := []events.Hold{events.HoldMissing, events.HoldTrashed, events.HoldGone}
	for i, first := range causes {
		for _, second := range causes[i+1:] {
			for _, pair := range [][2]int{{0, 1}, {1, 0}} {
				both := []events.Hold{first.hold, second.hold}
				lifted, stays, lift := both[pair[0]], both[pair[1]], []func(scene){first.lift, second.lift}[pair[0]]
				// A box ends in one way only, and none that has ended answers.
				if lift == nil || slices.Contains(ended, first.hold) || lifted == events.HoldSwap && slices.Contains(ended, stays) {
					continue
				}
				t.Run(fmt.Sprint(lifted, " leaves ", stays), func(t *testing.T) {
					t.Parallel()
					s := paired(t, events.ModeSync)
					first.place(s)
					second.place(s)
					want.Equal(t, len(s.pairing("p1").HeldBy), 2)
					lift(s)
					s.wantHeld(stays)
					s.Restart()
					s.wantHeld(stays)
					s.WantEqualReplay()
				})
			}
		}
	}
}

// swap asks for another system, as a rebuild or a rollback does.
type swap struct{}

func (swap) Decide(*state.View, rules.Call) (rules.Decision, error) {
	return rules.Decision{Events: []rules.NewEvent{{Subject: box.Subject("b1"), Box: "b1", Payload: &events.BoxSwapRequested{System: events.System{Image: "new"}}}}}, nil
}

func TestASwapHoldsTheSyncUntilTheBoxRunsOnEitherSystem(t *testing.T) {
	s := paired(t, events.ModeSync)
	s.Must(swap{})
	s.wantHeld(events.HoldSwap)
	s.work(box.ActionSleep, &events.BoxSlept{})
	s.Report(s.Workers.Take(t, box.ActionSwap), rules.Outcome{Err: protocol.Errorf(protocol.CodeCannotEnforce, "wait", "planted")})
	s.wantHeld(events.HoldSwap)
	s.work(box.ActionSleep, &events.BoxSlept{})
	s.wantHeld(events.HoldSwap)
	s.work(box.ActionResume, &events.BoxResumed{Boot: "2"})
	s.wantHeld()

	s.Must(box.Power{Box: "b1", To: events.PowerAsleep})
	s.work(box.ActionSleep, &events.BoxSlept{})
	s.Must(swap{})
	s.Restart()
	s.wantHeld(events.HoldSwap)
	s.work(box.ActionSwap, &events.BoxSwapped{Boot: "3"})
	s.wantHeld()
	s.WantEqualReplay()
}

// plant stores events as they are.
type plant []events.Payload

func (p plant) Decide(*state.View, rules.Call) (decision rules.Decision, _ error) {
	for _, payload := range p {
		decision.Events = append(decision.Events, pairing.Pairing{ID: "p1", Box: "b1"}.Event(payload))
	}
	return decision, nil
}

func TestHoldsAreListedInOrderAndEachEventLiftsOne(t *testing.T) {
	all := []events.Hold{"owner", "gone", "container-missing", "container-trashed", "swap", "unreachable", "low-disk", "transfer", "of-a-later-version"}
	s := paired(t, events.ModeSync)
	for _, hold := range slices.Backward(all) {
		s.Must(plant{&events.PairingHeld{Hold: hold}})
	}
	for i, hold := range all {
		s.Must(plant{&events.PairingReleased{Hold: hold}})
		s.wantHeld(slices.Delete(slices.Clone(all), i, i+1)...)
		s.Must(plant{&events.PairingHeld{Hold: hold}})
	}
	for _, hold := range all[:len(all)-1] {
		s.Must(plant{&events.PairingReleased{Hold: hold}})
	}
	s.Read(func(v *state.View) { want.Code(t, pairing.CheckFlushable(v, "p1"), protocol.CodeSyncHeld) })
}

func TestLowDiskHasAFloorAndAMargin(t *testing.T) {
	s := paired(t, events.ModeSync)
	for _, drive := range []struct{ total, set, floor, lifted int64 }{
		{100 * gib, 0, 5 * gib, 7 * gib}, {500 * gib, 0, 10 * gib, 12 * gib}, {4000 * gib, 0, 20 * gib, 22 * gib}, {gib, 1000, 1000, 2000},
	} {
		read := func(free int64) {
			s.disk(&events.DiskReading{FreeBytes: free, TotalBytes: drive.total, FloorBytes: drive.set})
		}
		read(drive.floor)
		s.wantHeld()
		read(drive.floor - 1)
		read(drive.lifted - 1)
		s.disk(nil)
		s.wantHeld(events.HoldLowDisk)
		want.Equal(t, s.pairing("p1").Holds[0].Disk.FreeBytes, drive.floor-1)
		read(drive.lifted)
		s.disk(nil)
		want.Equal(t, s.Story(), "pairing.held pairing.released")
	}
}

func TestOnlyAnUnbrokenHourMakesABoxUnreachable(t *testing.T) {
	s := paired(t, events.ModeSync)
	s.Pass(59 * time.Minute)
	s.Must(pairing.Answered{Pairing: "p1"})
	s.Pass(59 * time.Minute)
	s.observe(&events.BoxObserved{State: string(protocol.BoxPaused)})
	s.Pass(61 * time.Minute)
	s.observe(&events.BoxObserved{State: string(protocol.BoxUnknown)})
	s.Pass(59 * time.Minute)
	s.wantHeld()
	s.Pass(time.Minute)
	s.wantHeld(events.HoldUnreachable)
}

func TestATransfersHoldLastsOnlyWhileItIsRenewed(t *testing.T) {
	s := paired(t, events.ModeSync)
	s.transfer("killed", false)
	for range 4 {
		s.transfer("alive", false)
		s.Pass(protocol.TransferLease / 2)
	}
	want.Equal(t, s.Story(), "pairing.held pairing.held pairing.released")
	s.wantHeld(events.HoldTransfer)
	s.Restart()
	s.Pass(protocol.TransferLease + time.Second)
	s.wantHeld()
}

func TestATrashedBoxBecomesGoneAndItsPairingRetires(t *testing.T) {
	s := paired(t, events.ModeSync)
	s.remove(events.BoxRemoved{RestorePoint: "b1-0"})
	s.Must(box.Remove{Box: "b1", Purge: true})
	s.wantHeld(events.HoldGone)
	s.Clock.Advance(7*24*time.Hour - time.Second)
	s.Settle()
	want.Equal(t, s.pairing("p1").Status, "held")
	s.Pass(time.Second)
	want.Equal(t, s.pairing("p1").Status, "ended")
	s.WantEqualReplay()
}

func TestABoxThatIsFoundGivesWayToTheOneThatTookItsName(t *testing.T) {
	s := paired(t, events.ModeSync)
	s.observe(&events.BoxGone{})
	s.observe(&events.BoxObserved{State: string(protocol.BoxUnknown)})
	s.wantHeld(events.HoldMissing)
	s.Must(box.Boot{ID: "b2", Node: testrig.Node, Request: protocol.BootRequest{Name: "dev", Provider: "local"}})
	s.observe(&events.BoxObserved{State: string(protocol.BoxRunning), Boot: "1"})
	s.wantHeld()
	want.Equal(t, []any{s.box().State, s.box().Spec.Name}, []any{protocol.BoxRunning, ""})
	s.WantEqualReplay()
}

func TestAMirrorHasNoHoldsAndEndsWithItsBox(t *testing.T) {
	s := paired(t, events.ModeMirror)
	s.Refused(protocol.CodeNotPaired, pairing.Pause{PairingRequest: dev, Paused: true})
	s.disk(&events.DiskReading{TotalBytes: gib})
	s.Pass(time.Hour)
	s.remove(events.BoxRemoved{RestorePoint: "b1-0"})
	want.Equal(t, strings.Contains(s.Story(), "pairing."), false)
	s.Must(box.Remove{Box: "b1", Purge: true})
	want.Equal(t, s.pairing("p1").Status, "ended")
}

func TestAGuestOnlyMirrorsAndOnlyWhileLetIn(t *testing.T) {
	for _, end := range []rules.Command{box.Share{Box: "b1", Principal: "guest", Revoke: true}, access.Revoke{Name: "guest"}, device.Revoke{Device: "guest/d2"}} {
		s := paired(t, events.ModeSync)
		s.Enrol("guest", events.RoleMember)
		s.Must(box.Share{Box: "b1", Principal: "guest"})
		s.enrol("guest", "d2")
		s.install("guest", "d2", "p2", events.ModeSync)
		want.Equal(t, s.pairing("p2").PairingSetup, events.PairingSetup{Mode: events.ModeMirror, Mirroring: true})
		s.Must(end)
		want.Equal(t, []string{s.pairing("p1").Status, s.pairing("p2").Status}, []string{"", "ended"})
		s.WantEqualReplay()
	}
}

func TestAllOfSomeonesDevicesAndPairingsEndInOneCommit(t *testing.T) {
	s, owner := scene{testrig.New(t)}, strings.Repeat("o", 63)
	s.Enrol(owner, events.RoleMember)
	s.Workers.SetBusy(true)
	for b := range 33 {
		s.as(owner, box.Boot{ID: fmt.Sprintf("box%09d", b), Node: testrig.Node, Request: protocol.BootRequest{Provider: "local"}})
	}
	for d := range 16 {
		machine := fmt.Sprintf("device%06d", d)
		s.enrol(owner, machine)
		for b := range 33 {
			id := fmt.Sprintf("pair%04d%04d", d, b)
			request := protocol.DeviceCommandRequest{Device: machine, Command: protocol.CommandSyncInstall, Box: new(fmt.Sprintf("box%09d", b))}
			if _, err := s.DoAs(owner, errand.Give{ID: id, Answering: machine, Request: request}); b == 32 {
				want.Code(t, err, protocol.CodeLimitReached)
			}
			s.Must(errand.Finish{ID: id, LocalDir: "/site", Result: events.DeviceCommandFinished{OK: true}})
		}
	}
	_, err := s.DoAs(owner, device.Invite{ID: "more"})
	want.Code(t, err, protocol.CodeLimitReached)
	s.Story()
	s.Must(access.Revoke{Name: owner})
	want.Equal(t, strings.Count(s.Story(), "pairing.ended"), 16*32)
}

func TestAJoinTokenWorksOnceAndOnlyInTime(t *testing.T) {
	s := scene{testrig.New(t)}
	enrol := func(token, name, key string) device.Enrol {
		return device.Enrol{Hash: token, Request: protocol.EnrolRequest{Name: name, Fingerprint: strings.Repeat(key, 64)}}
	}
	for _, id := range []string{"used", "late", "revoked"} {
		s.Must(device.Invite{ID: id, Hash: id})
	}
	for _, bad := range []device.Enrol{enrol("used", "", "a"), enrol("used", "a/b", "a"), enrol("used", "-a", "a"), enrol("used", "a", "G")} {
		s.Refused(protocol.CodeInvalidRequest, bad)
	}
	s.Story()
	s.Must(enrol("used", "laptop", "a"))
	s.Must(enrol("used", "laptop", "a"))
	want.Equal(t, s.Story(), "device.enrolled")
	s.Refused(protocol.CodeNameInUse, enrol("late", "laptop", "b"))
	s.Refused(protocol.CodeInvalidRequest, enrol("late", "other", "a"))
	s.Must(device.Revoke{Device: "revoked"})
	s.Clock.Advance(10 * time.Minute)
	for token, why := range map[string]string{"used": "has been used", "late": "has expired", "revoked": "has been revoked", "other": "not this server's"} {
		_, err := s.Do(enrol(token, "other", "b"))
		want.Contains(t, want.Code(t, err, protocol.CodeUnauthenticated).Message, why)
	}
}

func TestACommandThatTimesOutTakesNoLateReply(t *testing.T) {
	s := paired(t, events.ModeMirror)
	give := func(id, command string) errand.Give {
		return errand.Give{ID: id, Answering: "d1", Request: protocol.DeviceCommandRequest{Device: "d1", Command: command}}
	}
	silent := give("silent", protocol.CommandMirrorOff)
	silent.Answering = ""
	s.Refused(protocol.CodeDeviceUnreachable, silent)
	s.Must(give("short", protocol.CommandDevRebuild))
	s.Must(give("long", protocol.CommandSyncInstall))
	s.Pass(19 * time.Second)
	want.Equal(t, s.Story(), "device.command_requested device.command_requested")
	for _, rest := range []time.Duration{time.Second, 8*time.Minute - 20*time.Second} {
		s.Pass(rest)
		want.Equal(t, s.Story(), "device.command_finished")
	}
	s.Must(errand.Finish{ID: "long", LocalDir: "/site", Result: events.DeviceCommandFinished{OK: true}})
	want.Equal(t, s.Story(), "")
}
