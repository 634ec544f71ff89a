package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

var draftIDs = [...]string{"a", "b", "c"}

type heldDraft struct {
	text     string
	revision uint64
}

// desk is all of one person's drafts, and the counter.
type desk struct {
	drafts  [len(draftIDs)]heldDraft
	counter uint64
}

type draftCall struct {
	op   string
	slot int
	text string
	base uint64
}

// draftReply has the drafts that the answer showed.
type draftReply struct {
	desk
	conflict bool
}

// step is what a single, unfailing server would do.
func (d desk) step(call draftCall) (desk, draftReply) {
	held, conflict := &d.drafts[call.slot], false
	switch {
	case call.op == protocol.OpDraftList:
		return d, draftReply{desk: d}
	case call.op == protocol.OpDraftGet, call.op == protocol.OpDraftClear && held.revision == 0:
	case call.base != 0 && call.base != held.revision:
		conflict = true
	case call.op == protocol.OpDraftWrite:
		d.counter++
		*held = heldDraft{call.text, d.counter}
	default:
		d.counter++
		*held = heldDraft{}
	}
	reply := draftReply{desk{counter: d.counter}, conflict}
	reply.drafts[call.slot] = *held
	return d, reply
}

var deskModel = porcupine.Model{
	Init: func() any { return desk{} },
	Step: func(before, call, reply any) (bool, any) {
		after, wanted := before.(desk).step(call.(draftCall))
		return reply == wanted, after
	},
}

func (u *user) callDrafts(c *client.Client, call draftCall) (reply draftReply, err error) {
	var base *uint64
	if call.base != 0 {
		base = &call.base
	}
	var answer protocol.DraftAnswer
	var list protocol.DraftPage
	switch id := draftIDs[call.slot]; call.op {
	case protocol.OpDraftWrite:
		answer, err = c.WriteDraft(u.ctx, protocol.WriteDraftRequest{ID: id, Text: &call.text, Base: base})
	case protocol.OpDraftClear:
		answer, err = c.ClearDraft(u.ctx, protocol.ClearDraftRequest{ID: id, Revision: base})
	case protocol.OpDraftGet:
		answer, err = c.Draft(u.ctx, id)
	default:
		list, err = c.Drafts(u.ctx)
	}
	if answer.Draft != nil {
		list.Drafts = append(list.Drafts, *answer.Draft)
	}
	for _, d := range list.Drafts {
		reply.drafts[slices.Index(draftIDs[:], d.ID)] = heldDraft{d.Text, d.Revision}
	}
	reply.counter, reply.conflict = cmp.Or(answer.Revision, list.Revision), answer.Conflict
	return reply, err
}

// typeThroughKills returns what some writers asked and were told, while their server was killed again and again.
func typeThroughKills(t *testing.T, writers, kills int) (history []porcupine.Operation) {
	const callsPerLife = 250
	u := newUser(t)
	u.must("ls")
	var clock atomic.Int64
	var over atomic.Bool
	var typists sync.WaitGroup
	answered := make(chan porcupine.Operation, callsPerLife)
	ops := []string{protocol.OpDraftWrite, protocol.OpDraftWrite, protocol.OpDraftWrite, protocol.OpDraftClear, protocol.OpDraftGet, protocol.OpDraftList}
	for writer := range writers {
		c, err := client.New(client.Options{Home: u.home, Patience: patience})
		want.NoError(t, err)
		_, err = c.Status(u.ctx) // since a client waits only for a server that it has met
		want.NoError(t, err)
		typists.Go(func() {
			defer c.Close()
			var seen desk
			for i := 0; !over.Load(); i++ {
				call := draftCall{op: ops[rand.N(len(ops))], slot: rand.N(len(draftIDs)), text: fmt.Sprint(writer, "-", i)}
				if rand.N(3) > 0 {
					call.base = seen.drafts[call.slot].revision
				}
				began := clock.Add(1)
				reply, err := u.callDrafts(c, call)
				if err != nil {
					t.Errorf("%+v: %v", call, err)
					return
				}
				seen.drafts[call.slot] = reply.drafts[call.slot]
				answered <- porcupine.Operation{ClientId: writer, Input: call, Call: began, Output: reply, Return: clock.Add(1)}
			}
		})
	}
	go func() {
		typists.Wait()
		close(answered)
	}()
	for operation := range answered {
		switch history = append(history, operation); {
		case len(history)%(2*callsPerLife) != 0:
		case kills == 0:
			over.Store(true)
		default:
			kills--
			want.NoError(t, syscall.Kill(u.serverPID(), syscall.SIGKILL))
			u.must("ls")
		}
	}
	want.Equal(t, decode[protocol.Replay](t, u.must("replay", "--json")).Equal, true)
	return history
}

func TestDraftsAreLinearizableThroughServerKills(t *testing.T) {
	history := typeThroughKills(t, 16, 5)
	judge := func(history []porcupine.Operation) porcupine.CheckResult {
		return porcupine.CheckOperationsTimeout(deskModel, history, 10*time.Minute)
	}
	want.Equal(t, judge(history), porcupine.Ok)

	// Each fault changes one answer to what a server with that bug would give.
	for name, fault := range map[string]func(draftCall, *draftReply) bool{
		"a write on a stale base is taken": func(call draftCall, reply *draftReply) bool {
			applies := call.op == protocol.OpDraftWrite && reply.conflict
			reply.conflict, reply.counter = false, reply.counter+1
			reply.drafts[call.slot] = heldDraft{call.text, reply.counter}
			return applies
		},
		"a write that was answered is lost": func(call draftCall, reply *draftReply) bool {
			applies := call.op == protocol.OpDraftGet && reply.drafts[call.slot].revision != 0
			reply.drafts[call.slot] = heldDraft{}
			return applies
		},
		"a read is behind the log": func(call draftCall, reply *draftReply) bool {
			applies := call.op == protocol.OpDraftList && reply.counter > 20
			reply.desk = desk{}
			return applies
		},
	} {
		faulty := slices.Clone(history)
		for i, operation := range faulty {
			if reply := operation.Output.(draftReply); fault(operation.Input.(draftCall), &reply) {
				faulty[i].Output = reply
				break
			}
		}
		if got := judge(faulty); got != porcupine.Illegal {
			t.Errorf("%s, and the history is %s", name, got)
		}
	}
}
