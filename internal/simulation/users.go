package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
)

const (
	admin        = access.Admin
	boxNode      = "n1"
	snapshotName = "golden"
	gib          = 1 << 30
)

var colleague = access.Create{Request: protocol.TokenRequest{Name: "ana", Role: events.RoleAdmin, TTLMs: protocol.NoTTL}, Hash: fmt.Sprintf("%064d", 1)}

// setUp chooses which parts of the product this run's users turn to, and readies those before any fault.
func (w *world) setUp() (users []func()) {
	users = []func(){w.useBoxes, w.useBoxes, w.keepHouse}
	if w.oneIn(2) {
		w.boot("a")
	} else { // one that lasts
		w.ask(admin, box.Boot{ID: w.newID("b"), Node: boxNode, Request: protocol.BootRequest{Name: "a"}})
	}
	w.drain()
	w.ask(admin, box.StartExec{ID: w.newID("e"), Box: "a"}) // so that it has work to keep
	var devices bool
	for range 1 + w.IntN(2) {
		switch w.IntN(4) {
		case 0:
			users = append(users, w.useBoxes, w.useBoxes, w.useSnapshots)
		case 1:
			users = append(users, w.useDrafts, w.useDrafts)
			w.ask(admin, colleague)
		case 2:
			users, devices = append(users, w.useDevices, w.useDevices, w.useHolds, w.useHolds, w.useHolds), true
			w.enrol()
		case 3:
			users = append(users, w.useWorkflows, w.useWorkflows, w.workOnTasks)
			w.register()
		}
	}
	if w.drain(); devices {
		w.command(protocol.DeviceCommandRequest{Command: protocol.CommandSyncInstall, Box: new("a")})
		if w.drain(); w.oneIn(3) {
			w.pass(time.Hour)
		}
	}
	return users
}

func (w *world) boxName() string { return pick(w, "a", "a", "b") }

func (w *world) boot(name string) {
	w.ask(admin, box.Boot{ID: w.newID("b"), Node: boxNode, Request: protocol.BootRequest{
		Name: name, Holder: pick(w, "", "", "h1"), LeaseMs: 20_000, Reuse: w.oneIn(2), TTLMs: pick[int64](w, 0, 0, 90_000),
		IdleMs: pick(w, nil, nil, new(int64(5000))), DestroyOn: pick(w, "", "", "manual"), From: w.origin(),
	}})
}

func (w *world) origin() string {
	if w.Events["snapshot.saved"] > 0 && w.oneIn(3) {
		return snapshotName
	}
	return ""
}

func (w *world) useBoxes() {
	name, holder, flag := w.boxName(), pick(w, "h1", "h2"), w.oneIn(2)
	if w.models.boxes.named[name] == nil && !w.oneIn(4) {
		if id := recent(w, w.models.boxes.trashed); id != "none" && flag {
			w.ask(admin, box.Undelete{Box: id})
		} else {
			w.boot(name)
		}
		if w.oneIn(4) { // which overtakes the boot
			w.ask(admin, box.Remove{Box: name, Force: true}).due += 2
		}
		return
	}
	exec := box.StartExec{ID: w.newID("e"), Box: name}
	w.ask(admin, pick[rules.Command](w,
		exec, exec, exec,
		box.StartExec{ID: exec.ID, Box: name, Request: events.ExecRequested{Holder: pick(w, "", holder), LeaseMs: 5000, Detach: flag}},
		box.CancelExec{Exec: recent(w, w.models.boxes.execs), Abandon: flag},
		box.Attach{Box: name, Holder: holder, LeaseMs: 10_000},
		box.Detach{Box: name, Holder: holder, Remove: w.oneIn(4)},
		box.Power{Box: name, To: pick(w, events.PowerRunning, events.PowerPaused, events.PowerAsleep)},
		box.Power{Box: name, To: pick(w, events.PowerPaused, events.PowerRestarted)},
		box.Remove{Box: name, Force: flag, Purge: w.oneIn(4)},
		pick[rules.Command](w,
			box.Undelete{Box: name}, box.Extend{Box: name, ByMs: 5000}, box.Publish{Type: "manual", Box: name},
			box.Reshape{Box: name, MemoryMB: pick[int64](w, 32, 96), NextRestart: flag}, box.StartTransfer{ID: w.newID("t"), Box: name},
		),
	))
}

func (w *world) useSnapshots() {
	take := box.TakeSnapshot{ID: w.newID("s"), Request: protocol.SnapshotRequest{Box: w.boxName()}}
	switch w.IntN(5) {
	case 0:
		w.ask(admin, pick[rules.Command](w, box.DropSnapshot{Snapshot: snapshotName}, box.Reclaim{Node: boxNode}))
	case 1:
		w.ask(admin, box.Fork{ID: w.newID("b"), Name: w.boxName(), Snapshot: recent(w, w.models.boxes.forForks)})
	case 2:
		take.Fork = &protocol.ForkRequest{}
		w.ask(admin, take)
	default:
		take.Request.Name = pick(w, "", snapshotName, snapshotName)
		w.ask(admin, take)
	}
}

// keepHouse is a query, or one of the server's chores.
func (w *world) keepHouse() {
	switch w.IntN(5) {
	case 0, 1:
		w.probe()
	case 2:
		w.collect(sortedKeys(w.provider.boxes))
	default:
		w.send(admin, nil)
	}
}

// probe tells the ledger where the provider differs from it, and reports whether it does.
func (w *world) probe() (differs bool) {
	v := w.leader.view()
	for _, row := range append(slices.Collect(box.LiveOn(v, boxNode, "")), pairing.Missing(v)...) {
		finding := w.provider.probe(row)
		_, lacks := finding.(*events.BoxGone)
		if gone := row.State == protocol.BoxGone; gone && !lacks || row.Settled() && row.DiffersFrom(finding) {
			w.send(events.SystemActor, box.Observe{Box: row.ID, Changed: row.Changed, Finding: finding})
			differs = true
		}
	}
	return differs
}

func (w *world) collect(lives []string) {
	for _, life := range lives {
		if b := w.provider.boxes[life]; b != nil {
			w.send(events.SystemActor, box.Collect{Found: b.mark})
		}
	}
}

func (w *world) useDrafts() {
	owner := pick(w, draft.Owner{Name: admin, Token: admin}, draft.Owner{Name: colleague.Request.Name, Token: access.Token{TokenCreated: events.TokenCreated{Hash: colleague.Hash}}.ID()})
	id, content := pick(w, "c1", "c1", "c2"), &events.Sealed{Key: "key", Data: []byte(w.newID("words"))}
	seen := w.models.drafts.current[shelfKey{owner, id}].revision // which others may overtake on the way
	base := pick(w, nil, &seen, &seen, new(1+w.Uint64N(seen+1)))
	if seen == 0 {
		base = pick(w, nil, nil, new(uint64(1)))
	}
	start := conversation.Start{Request: protocol.StartConversationRequest{ConversationID: id, Box: "a"}}
	w.ask(owner.Name, pick[rules.Command](w,
		draft.Write{Owner: owner, ID: id, Base: base, Content: content}, draft.Write{Owner: owner, ID: id, Base: base, Content: content},
		draft.Write{Owner: owner, ID: id, Base: base, Content: pick(w, content, nil), Since: pick(w, nil, new(int64(7)))},
		draft.Clear{Owner: owner, ID: id, Revision: base},
		draft.Send{Owner: owner, Revision: seen, Start: start, Message: conversation.Post{ID: id, Content: *content, Mark: w.newID("s")}},
	))
}

// enrol has two machines race for one invitation, at times.
func (w *world) enrol() {
	id := w.newID("d")
	onAnswer(w, w.ask(admin, device.Invite{ID: id, Hash: id, Request: protocol.PairRequest{TTLMs: 5000}}), func(device.Device) {
		for range 1 + w.IntN(2) {
			name := w.newID("laptop")
			w.send(events.SystemActor, device.Enrol{Hash: id, Request: protocol.EnrolRequest{Name: name, Fingerprint: fmt.Sprintf("%064x", name)}})
		}
	})
}

func (w *world) useDevices() {
	switch w.IntN(16) {
	case 0:
		w.enrol()
	case 1:
		w.ask(admin, pick[rules.Command](w, device.Revoke{Device: recent(w, w.models.devices.enrolled)}, pairing.Stop{Box: w.boxName()}))
	case 2:
		w.send(events.SystemActor, errand.Reconnected{Device: recent(w, w.models.devices.enrolled)})
	case 3, 4, 5, 6, 7, 8:
		w.command(protocol.DeviceCommandRequest{
			Command: protocol.CommandSyncInstall, Box: new(w.boxName()), Mode: pick(w, events.ModeSync, events.ModeSync, events.ModeMirror),
		})
	default:
		w.command(pick(w,
			protocol.DeviceCommandRequest{Command: pick(w, protocol.CommandSyncPause, protocol.CommandSyncResume), Box: pick(w, nil, new(w.boxName()))},
			protocol.DeviceCommandRequest{Command: pick(w, protocol.CommandSyncPause, protocol.CommandSyncResume)},
			protocol.DeviceCommandRequest{Command: pick(w, protocol.CommandMirrorOn, protocol.CommandDevRestart, protocol.CommandSyncUnpair), Box: new(w.boxName())},
		))
	}
}

// command gives a device a command. It may be out of reach, and its reply may be late or never come.
func (w *world) command(r protocol.DeviceCommandRequest) {
	r.Device = recent(w, w.models.devices.enrolled)
	give, reply := errand.Give{ID: w.newID("p"), Request: r, Answering: r.Device}, events.DeviceCommandFinished{OK: true}
	const never = -1
	wait := 0
	if w.odds != nil {
		give.Answering, wait = pick(w, r.Device, r.Device, r.Device, ""), pick(w, 0, 0, 0, 3, 15, never)
		reply = pick(w, reply, reply, reply, events.DeviceCommandFinished{Refused: w.oneIn(2), Message: "no"})
	}
	onAnswer(w, w.ask(admin, give), func(errand.Given) {
		if wait != never {
			w.send(events.SystemActor, errand.Finish{ID: give.ID, Result: reply, LocalDir: "/site"}).due += wait
		}
	})
}

func (w *world) useHolds() {
	id, of := recent(w, w.models.holds.started), protocol.PairingRequest{Box: w.boxName()}
	if w.oneIn(40) {
		w.pass(time.Hour)
		return
	}
	reading := &events.DiskReading{TotalBytes: pick[int64](w, 100, 500, 4000) * gib, FreeBytes: pick[int64](w, 4, 5, 6, 7, 11, 12, 21, 22) * gib}
	sighting := map[string]pairing.Sighting{id: {Disk: pick(w, reading, reading, reading, nil), Halted: pick(w, nil, new(""), new("emptied"))}}
	w.ask(admin, pick[rules.Command](w,
		pairing.Pause{PairingRequest: of, Paused: w.oneIn(2)},
		pairing.Transfer{For: admin, HoldSyncRequest: protocol.HoldSyncRequest{PairingRequest: of, Transfer: pick(w, "t1", "t2"), Release: w.oneIn(2)}},
		pairing.Observe{Device: w.models.holds.deviceOf[id], Sightings: sighting},
		pick[rules.Command](w, pairing.Answered{Pairing: id}, box.Power{Box: of.Box, To: events.PowerRestarted}),
	))
}
