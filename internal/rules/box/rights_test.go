package box_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/want"
)

// team has the members owner and guest, and owner's running box "dev".
func team(t *testing.T, quota events.Quota, r protocol.BootRequest) scene {
	s := empty(t)
	s.Must(access.Create{Request: protocol.TokenRequest{Name: "owner", Role: events.RoleMember, Quota: quota}, Hash: "h"})
	s.Enrol("guest", events.RoleMember)
	r.Name = "dev"
	s.as("owner", "", boot("id1", r))
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.Story()
	return s
}

// as wants a command to be refused with that code, or with none to be accepted.
func (s scene) as(actor string, code protocol.Code, command rules.Command) any {
	s.T.Helper()
	answer, err := s.DoAs(actor, command)
	if protocol.CodeOf(err) != code || err != nil && code == "" {
		s.T.Fatalf("%s: %T%+v: got %v, and wanted %q", actor, command, command, err, code)
	}
	return answer
}

func TestEachRightAllowsItsOwnCommandsAndNoOthers(t *testing.T) {
	commands := map[string][]rules.Command{
		"show":     {box.Why{Box: "dev"}},
		"attach":   {box.Attach{Box: "dev", Holder: "g"}},
		"exec":     {run("e1"), box.AdmitExec{Box: "dev"}},
		"cp":       {box.StartTransfer{ID: "t", Box: "dev"}, box.Power{Box: "dev", To: events.PowerRunning, ForFiles: true}},
		"diff":     {box.ReadWork{Box: "dev"}},
		"apply":    {box.MarkApplied{Box: "dev"}},
		"pause":    {box.Power{Box: "dev", To: events.PowerPaused}},
		"resume":   {box.Power{Box: "dev", To: events.PowerRunning}},
		"sleep":    {box.Power{Box: "dev", To: events.PowerAsleep}},
		"restart":  {box.Power{Box: "dev", To: events.PowerRestarted}},
		"extend":   {box.Extend{Box: "dev", ByMs: 1000}},
		"shape":    {box.Reshape{Box: "dev", Forget: true}},
		"snapshot": {box.TakeSnapshot{ID: "s2", Request: protocol.SnapshotRequest{Box: "dev"}}},
		"fork":     {box.TakeSnapshot{ID: "s3", Request: protocol.SnapshotRequest{Box: "dev"}, Fork: &protocol.ForkRequest{}}, boot("id8", protocol.BootRequest{From: "s1"})},
		"publish":  {box.Publish{Type: "manual", Box: "dev"}},
		"rm":       {box.Detach{Box: "dev", Holder: "nobody", Remove: true}, box.Remove{Box: "dev"}},
	}
	for granted := range commands {
		s := team(t, events.Quota{}, protocol.BootRequest{})
		s.as("owner", "", box.TakeSnapshot{ID: "s1", Request: protocol.SnapshotRequest{Box: "dev"}})
		s.work(box.ActionSnapshot, &events.SnapshotSaved{})
		for _, command := range commands[granted] {
			_, err := s.DoAs("guest", command)
			want.Equal(t, slices.Contains([]protocol.Code{protocol.CodeBoxNotFound, protocol.CodeSnapshotNotFound}, protocol.CodeOf(err)), true)
		}
		s.as("owner", "", box.Share{Box: "dev", Principal: "guest", Actions: []string{granted}})
		for right, needing := range commands {
			for _, command := range needing {
				if right != granted && right != "show" && (right != "diff" || granted != "apply") {
					s.as("guest", protocol.CodeForbidden, command)
				}
			}
		}
		s.as("guest", protocol.CodeForbidden, box.Share{Box: "dev", Principal: "guest", Actions: []string{"*"}})
		s.as("guest", protocol.CodeForbidden, box.DropSnapshot{Snapshot: "s1"})
		for _, command := range commands[granted] {
			s.as("guest", "", command)
		}
		s.Stop()
	}
}

func TestAGuestCannotEndOrUseWhatAnotherBegan(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{Holder: "mine"})
	s.as("owner", "", box.Share{Box: "dev", Principal: "guest"})
	s.as("owner", "", run("e1"))
	s.as("owner", "", box.StartUpload{ID: "u1"})
	for _, command := range []rules.Command{
		box.Detach{Box: "dev", Holder: "mine"}, box.Attach{Box: "dev", Holder: "mine", LeaseMs: 1000}, box.Heartbeat{Box: "dev", Holder: "mine"},
		box.StartExec{ID: "e2", Box: "dev", Request: events.ExecRequested{Holder: "mine", Detach: true}},
		box.CancelExec{Exec: "e1"}, box.ExecHeartbeat{Exec: "e1"},
	} {
		s.as("guest", protocol.CodeForbidden, command)
	}
	s.as("guest", protocol.CodeUploadNotFound, boot("id2", protocol.BootRequest{Upload: "u1"}))
	s.as("guest", "", run("e3"))
	s.as("owner", "", box.CancelExec{Exec: "e3"})
}

func TestTakingAGrantBackEndsTheGuestsCommandsAndHolds(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{})
	s.as("owner", protocol.CodeTokenNotFound, box.Share{Box: "dev", Principal: "gest"})
	s.as("owner", protocol.CodeInvalidRequest, box.Share{Box: "dev", Principal: "guest", Actions: []string{"share"}})
	s.as("owner", "", box.Share{Box: "dev", Principal: "guest"})
	s.as("owner", "", box.Share{Box: "dev", Principal: "guest"})
	s.as("owner", "", run("e1"))
	for _, command := range []rules.Command{run("e2"), box.Attach{Box: "dev", Holder: "a"}, box.Attach{Box: "dev", Holder: "b"}} {
		s.as("guest", "", command)
	}
	s.told("box.shared exec.requested exec.requested box.attached box.attached")
	s.as("owner", "", box.Share{Box: "dev", Principal: "guest", Revoke: true})
	s.told("box.unshared exec.cancel_requested box.detached box.detached")
	want.Equal(t, s.Events(engine.Filter{Type: "exec.cancel_requested"})[0].Subject, "exec/e2")
	s.as("guest", protocol.CodeBoxNotFound, box.Why{Box: "id1"})
	s.as("guest", protocol.CodeExecNotFound, box.CancelExec{Exec: "e2"})
	s.WantEqualReplay()
}

func TestAPolicyDeniesAllThatItDoesNotGrant(t *testing.T) {
	policy := func(grants ...events.Grant) protocol.BootRequest {
		return protocol.BootRequest{Policy: &events.Policy{Grants: grants}}
	}
	s := team(t, events.Quota{}, policy(events.Grant{Principal: "guest", Actions: []string{"exec.run"}}, events.Grant{Principal: "*", Actions: []string{"ls"}}))
	s.Enrol("other", events.RoleMember)
	s.Enrol("hook", events.RolePublisher)
	s.as("guest", "", run("e1"))
	s.as("other", "", box.Why{Box: "dev"})
	s.as("other", protocol.CodeForbidden, run("e2"))
	s.as("hook", protocol.CodeBoxNotFound, box.Publish{Type: "manual", Box: "dev"})
	s.as("owner", "", box.Extend{Box: "dev", ByMs: 1000})
	s.as("owner", protocol.CodeForbidden, box.Share{Box: "dev", Principal: "other"})
	reuse := policy()
	reuse.Name, reuse.Reuse = "dev", true
	s.as("owner", protocol.CodeCannotEnforce, boot("id2", reuse))

	s.as("owner", "", boot("id2", policy(events.Grant{Principal: "owner", Actions: []string{"cp"}})))
	s.as("owner", protocol.CodeForbidden, box.StartExec{ID: "e3", Box: "id2"})
	s.as("owner", "", box.Remove{Box: "id2"})
	s.as("owner", protocol.CodeInvalidRequest, boot("id3", policy(events.Grant{Principal: "guest", Actions: []string{"exce"}})))
	s.as("owner", protocol.CodeInvalidRequest, boot("id3", policy(events.Grant{Principal: "user://guest", Actions: []string{"exec"}})))
}

func TestOnlyAdminsBootWithTheHostsFiles(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{})
	mounted := protocol.BootRequest{Mounts: []events.Mount{{At: "/data", Host: "/data", ReadOnly: true}}}
	s.as("owner", protocol.CodeForbidden, boot("id2", mounted))
	s.Must(boot("id2", mounted))
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "1"})
	s.Must(box.Share{Box: "id2", Principal: "guest", Actions: []string{"*"}})
	s.as("guest", protocol.CodeForbidden, box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "id2"}, Fork: &protocol.ForkRequest{}})
	s.as("guest", "", box.Remove{Box: "id2"})
	s.work(box.ActionRemove, &events.BoxRemoved{RestorePoint: "id2-0"})
	s.as("guest", protocol.CodeForbidden, box.Undelete{Box: "id2"})
	s.Must(box.Undelete{Box: "id2"})
}

func TestAQuotaCountsTheBoxesThatHaveNotEnded(t *testing.T) {
	s := team(t, events.Quota{MaxBoxes: 1}, protocol.BootRequest{})
	s.as("owner", protocol.CodeQuotaExceeded, boot("id2", protocol.BootRequest{}))
	s.as("owner", protocol.CodeQuotaExceeded, box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "dev"}, Fork: &protocol.ForkRequest{}})
	s.as("owner", "", boot("id2", protocol.BootRequest{Name: "dev", Reuse: true}))
	s.as("guest", "", boot("id3", protocol.BootRequest{}))
	s.as("owner", "", box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{RestorePoint: "id1-0"})
	s.as("owner", "", boot("id2", protocol.BootRequest{}))
	s.as("owner", protocol.CodeQuotaExceeded, box.Undelete{Box: "dev"})
}

func TestNothingAMemberDoesTakesABoxPastItsCap(t *testing.T) {
	const limit = 90 * time.Second
	s := team(t, events.Quota{MaxTTLMs: limit.Milliseconds()}, protocol.BootRequest{TTLMs: 10_000, Holder: "run", HolderExtends: true})
	end := s.Clock.Now().Add(limit)
	s.as("owner", protocol.CodeQuotaExceeded, boot("id2", protocol.BootRequest{TTLMs: limit.Milliseconds() + 1}))
	s.as("guest", protocol.CodeForbidden, boot("id2", protocol.BootRequest{TTLMs: protocol.NoTTL}))
	want.Equal(t, *s.as("owner", "", boot("id2", protocol.BootRequest{})).(protocol.Box).ExpiresAt, end)
	s.as("owner", protocol.CodeQuotaExceeded, box.Extend{Box: "id2", ByMs: 1000})
	s.as("owner", protocol.CodeForbidden, box.Extend{Box: "id2", ByMs: protocol.NoTTL})
	s.Must(box.Extend{Box: "id2", ByMs: 1000})

	s.Pass(limit - time.Second)
	want.Equal(t, []any{s.box().State, s.box().Spec.ExpiresAt}, []any{protocol.BoxRunning, end})
	s.Pass(time.Second)
	want.Equal(t, s.box().EndReason, events.ReasonExpired)
}

func TestANameMeansTheLatestBoxThatTheActorCanSee(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{})
	_, err := s.DoAs("guest", boot("id2", protocol.BootRequest{Name: "dev", Reuse: true}))
	want.Equal(t, want.Code(t, err, protocol.CodeNameInUse).Message, "the name dev belongs to someone else's box")
	s.as("owner", "", box.Remove{Box: "dev"})
	s.as("guest", "", boot("id2", protocol.BootRequest{Name: "dev"}))
	for actor, id := range map[string]string{"owner": "id1", "guest": "id2"} {
		for _, ref := range []string{"dev", "id"} {
			want.Equal(t, s.as(actor, "", box.Why{Box: ref}).(protocol.Why).Box, id)
		}
	}
}

func TestNobodyCapturesANameOrAnIDThatAnotherUses(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{})
	s.as("owner", "", box.Remove{Box: "dev"})
	s.as("owner", "", boot("abcdefgh", protocol.BootRequest{}))
	open := &events.Policy{Grants: []events.Grant{{Principal: "*", Actions: []string{"*"}}}}
	for _, name := range []string{"dev", "abcd", "free"} {
		s.as("guest", "", boot("x"+name, protocol.BootRequest{Name: name, Policy: open}))
		s.as("owner", protocol.CodeNameInUse, boot("id2", protocol.BootRequest{Name: name, Reuse: true}))
	}
	s.as("owner", protocol.CodeBoxAmbiguous, box.Why{Box: "dev"})
	s.as("owner", protocol.CodeBoxAmbiguous, box.Why{Box: "abcd"})
	s.as("owner", "", box.Why{Box: "free"})
	s.as("owner", "", box.Why{Box: "xdev"})
}

func TestASnapshotsNameDoesNotHideTheIDOfAnother(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{})
	for _, taken := range [][2]string{{"first", ""}, {"second", "first"}} {
		s.as("owner", "", box.TakeSnapshot{ID: taken[0], Request: protocol.SnapshotRequest{Box: "dev", Name: taken[1]}})
		s.work(box.ActionSnapshot, &events.SnapshotSaved{})
	}
	s.as("owner", "", box.DropSnapshot{Snapshot: "first"})
	s.as("owner", "", box.DropSnapshot{Snapshot: "second"})
}

func TestAGuestWhoMayNotRemoveABoxCannotEndItOtherwise(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{DestroyOn: "done"})
	s.as("owner", "", box.Share{Box: "dev", Principal: "guest"})
	s.as("guest", protocol.CodeForbidden, box.Attach{Box: "dev", Holder: "g"})
	s.as("guest", protocol.CodeForbidden, box.Publish{Type: "done", Box: "dev"})
	s.as("guest", "", box.Publish{Type: "manual", Box: "dev"})
	s.as("owner", "", box.Share{Box: "dev", Principal: "guest", Actions: []string{"attach", "rm"}})
	s.as("guest", "", box.Attach{Box: "dev", Holder: "g"})
	s.as("owner", "", box.Share{Box: "dev", Principal: "guest", Revoke: true})
	s.told("box.shared manual box.shared box.attached box.unshared box.detached")
}

func TestATokenEndsAtItsPlaceInTheLog(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{})
	s.Must(access.Create{Request: protocol.TokenRequest{Name: "brief", Role: events.RoleAdmin, TTLMs: 2000}, Hash: "brief"})
	s.as("brief", "", access.Revoke{Name: "owner"})
	s.as("owner", protocol.CodeBoxNotFound, run("e1"))
	s.as("owner", protocol.CodeForbidden, box.Publish{Type: "manual"})
	s.Pass(2 * time.Second)
	s.as("brief", protocol.CodeForbidden, access.Create{Request: protocol.TokenRequest{Name: "again", Role: events.RoleAdmin}, Hash: "again"})
	s.Enrol("owner", events.RoleMember)
	s.as("owner", "", run("e1"))
	s.told("token.created token.revoked token.revoked token.created exec.requested")
	s.Read(func(v *state.View) {
		_, active := access.Active(v, "h")
		expired, _ := access.Tokens.Get(v, "brief")
		want.Equal(t, []any{active, expired.State}, []any{false, protocol.TokenExpired})
	})
	s.WantEqualReplay()
}

func TestRetentionAlsoHoldsForRestorePointsThatAreKeptAlready(t *testing.T) {
	s := team(t, events.Quota{}, protocol.BootRequest{})
	s.Must(box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{RestorePoint: "id1-0"})
	s.as("owner", protocol.CodeForbidden, retention.Set{Class: events.ClassRestorePoints})
	s.Must(retention.Set{Class: events.ClassRestorePoints})
	want.Contains(t, s.reason("restorePoint").Text, "until someone deletes it")
	s.Clock.Advance(40 * 24 * time.Hour)
	s.Must(retention.Set{Class: events.ClassRestorePoints, Days: 41})
	s.told("box.remove_requested box.removed retention.set retention.set")
	s.Must(retention.Set{Class: events.ClassRestorePoints, Days: 39})
	s.Settle()
	s.told("retention.set snapshot.dropped cleanup.requested")
	s.WantEqualReplay()
}
