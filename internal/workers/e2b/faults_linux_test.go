package e2b_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/e2b"
	"github.com/berthworks/berth/workers/provider"
)

var faultTrials = map[string]func(*trial){
	"an unused provider dials nothing":                       unused,
	"a create without a good answer makes one sandbox":       ambiguousCreates,
	"a sandbox that comes late is taken or ended":            lateSandbox,
	"caps are quotas and other refusals are not":             quotas,
	"a wrong or missing key is told and never shown":         wrongKeys,
	"a key of another account does not make a box gone":      otherAccount,
	"what cannot be enforced is refused before any request":  refusals,
	"the network is closed but for the allowed hosts":        network,
	"the guest is uploaded only where it is lacking":         uploading,
	"a lease is renewed and its end only pauses":             leases,
	"a command outlasts cuts and pauses and runs once":       cuts,
	"garbage and stalls prove nothing":                       garbage,
	"a bad stream from the daemon is a passing fault":        badStreams,
	"lists are paged and have paused sandboxes":              listing,
	"a workspace is fetched from a pause or else left there": keeping,
	"a box is adopted without its notes":                     lostNotes,
}

func unused(t *trial) {
	refs, err := t.p.List(t.ctx)
	want.NoError(t, err)
	want.Equal(t, len(refs), 0)
	want.Equal(t, t.p.Check(t.ctx)[0].Status, protocol.CheckOK)
	want.Equal(t, t.count(reads), 0)
}

func ambiguousCreates(t *trial) {
	for i, lost := range []fault{losesAnswer, after(fails(500, "oops")), after(says(201, `{"sandboxID":"../x"}`)), after(says(504, "<html>"))} {
		t.on(creates, lost)
		t.boot()
		t.wantSandboxes(1)
		want.Equal(t, t.count(creates), i+1)
		want.NoError(t, t.p.Remove(t.ctx, t.spec.Ref))
	}

	// The server stops while it waits, and the next one is slow to be shown the sandbox.
	ctx, stop := context.WithCancel(t.ctx)
	t.on(creates, after(stalls(stop)))
	_, err := t.p.Boot(ctx, t.spec)
	want.Equal(t, errors.Is(err, context.Canceled), true)
	t.reopen()
	t.on(lists, says(200, "[]"))
	t.boot()
	t.wantSandboxes(1)
	want.Equal(t, t.count(creates), 5)
}

func lateSandbox(t *trial) {
	t.on(creates, fails(503, "busy"))
	t.wantPassing(t.tryBoot())
	boot := t.boot().Boot
	chosen := t.sandbox()
	t.door.createBehind(t.T, chosen.Metadata)
	t.wantStatus(provider.Running, boot)
	want.Equal(t, t.sandbox().ID, chosen.ID)
	t.door.createBehind(t.T, chosen.Metadata) // for the removal
}

func quotas(t *trial) {
	for _, full := range []fault{
		says(402, ""), fails(403, "team is blocked: billing limit reached"), fails(429, "you have reached the maximum number of concurrent sandboxes (20)"),
	} {
		t.on(creates, full)
		want.Code(t, t.tryBoot(), protocol.CodeQuotaExceeded)
	}
	for _, busy := range []fault{fails(429, "Rate limit exceeded"), fails(429, "limit of 5 requests a second"), says(429, "<html>"), says(403, "<html>")} {
		t.on(creates, busy)
		t.wantPassing(t.tryBoot())
	}
	t.on(creates, fails(403, "not your template"))
	want.Code(t, t.tryBoot(), protocol.CodeProviderFailed)
	t.wantSandboxes(0)

	boot := t.boot().Boot
	want.NoError(t, t.p.Pause(t.ctx, t.spec.Ref))
	t.on(connects, says(402, ""), says(402, ""))
	want.Code(t, t.p.Resume(t.ctx, t.spec.Ref), protocol.CodeQuotaExceeded)
	want.Code(t, t.tryBoot(), protocol.CodeQuotaExceeded)
	t.wantStatus(provider.Paused, boot)
}

func wrongKeys(t *trial) {
	const wrong = "e2b_0123456789abcdef"
	for _, key := range []string{wrong, wrong + " "} {
		t.useKey(key, nil)
		want.Contains(t, want.Code(t, t.tryBoot(), protocol.CodeProviderFailed).Message, "me/KEY")
		want.NoError(t, t.p.Remove(t.ctx, t.spec.Ref))
	}
	t.useKey(wrong, nil)
	t.on(lists, fails(401, "no such key: "+wrong+"\x1b[2J"))
	if said := t.tryBoot().Error(); strings.Contains(said, wrong) || strings.Contains(said, "\x1b") {
		t.Errorf("the error is %q", said)
	}

	t.useKey(t.door.key, nil)
	t.boot()
	t.useKey(wrong, nil)
	_, err := t.p.Probe(t.ctx, t.spec.Ref)
	want.Code(t, err, protocol.CodeProviderFailed)
	want.Code(t, t.p.Remove(t.ctx, t.spec.Ref), protocol.CodeProviderFailed)
	want.Equal(t, t.p.Check(t.ctx)[0].Status, protocol.CheckLimited)
	t.useKey("", protocol.Errorf(protocol.CodeSecretNotFound, "store it", "it is gone"))
	want.Code(t, t.p.Remove(t.ctx, t.spec.Ref), protocol.CodeSecretNotFound)
	_, err = t.p.List(t.ctx)
	want.NoError(t, err)
	t.useKey(t.door.key, nil)
}

func otherAccount(t *trial) {
	boot := t.boot().Boot
	t.useKey(t.door.Token("stranger", events.RoleMember), nil)
	t.on(reads, fails(404, "no such sandbox"), fails(404, "no such sandbox"))
	_, err := t.p.Probe(t.ctx, t.spec.Ref)
	want.Contains(t, want.Code(t, err, protocol.CodeProviderFailed).Message, "replaced")
	_, err = t.p.(provider.Keeper).RemoveKeeping(t.ctx, t.spec.Ref, "kept")
	want.Code(t, err, protocol.CodeRestorePointFailed)

	t.useKey(t.door.Token("rotated", events.RoleAdmin), nil)
	t.wantStatus(provider.Running, boot)
	want.Equal(t, t.sh(boot, "echo reached"), "reached\n")
}

func refusals(t *trial) {
	ref := t.spec.Ref
	for _, t.spec = range []provider.Spec{{Ref: ref, Image: "sha256:00"}, {Ref: ref, User: "user"}, {Ref: ref, Allow: []string{"a.test:443"}}} {
		want.Code(t, t.tryBoot(), protocol.CodeCannotEnforce)
	}
	t.spec = provider.Spec{Ref: ref, Config: json.RawMessage(`{"template":7}`)}
	want.Code(t, t.tryBoot(), protocol.CodeInvalidRequest)
	want.Equal(t, t.count(reads)+t.count(creates), 0)
	t.spec.Config = json.RawMessage(`{"template":"absent"}`)
	want.Contains(t, want.Code(t, t.tryBoot(), protocol.CodeProviderFailed).Remedy, "config.template")
}

func network(t *trial) {
	for _, t.spec.Allow = range [][]string{nil, {"a.test", "*.b.test"}, {"*"}} {
		t.boot()
		sandbox := t.sandbox()
		rules, err := t.door.EgressRules(t.ctx, sandbox.ID)
		want.NoError(t, err)
		var allowed []string
		for _, rule := range rules {
			allowed = append(allowed, rule.Host)
		}
		want.Equal(t, allowed, t.spec.Allow)
		want.Equal(t, sandbox.AllPorts, events.AudiencePrivate)
		want.NoError(t, t.p.Remove(t.ctx, t.spec.Ref))
	}
}

func uploading(t *trial) {
	t.boot()
	want.Equal(t, t.count(uploads), 0)
	want.NoError(t, t.p.Remove(t.ctx, t.spec.Ref))

	t.spec.Config = json.RawMessage(`{"template":"base"}`)
	t.on(uploads, fails(500, "oops"))
	t.wantPassing(t.tryBoot())
	t.boot()
	want.NoError(t, t.p.(provider.Sleeper).Sleep(t.ctx, t.spec.Ref))
	want.Equal(t, t.sh(t.boot().Boot, `echo "${BERTH_GUEST_KEY-hidden}"`), "hidden\n")
	want.Equal(t, t.count(uploads), 2)
	t.wantSandboxes(1)
}

func leases(t *trial) {
	boot := t.boot().Boot
	sandbox := t.sandbox().ID
	setDeadline := func(after time.Duration) {
		_, err := t.door.SetDeadline(t.ctx, protocol.DeadlineRequest{Box: sandbox, AfterMs: after.Milliseconds()})
		want.NoError(t, err)
	}
	setDeadline(time.Hour)
	before := t.sandbox().DeadlineAt
	t.on(renewals, fails(500, "oops"))
	t.wantStatus(provider.Running, boot)
	t.wantStatus(provider.Running, boot)
	if renewed := t.sandbox().DeadlineAt; !renewed.Before(before) {
		t.Errorf("the lease ends at %v, as it did before the probe", renewed)
	}

	// A call that is open renews it too, without a probe.
	box := t.connect()
	t.sh(boot, "mkfifo gate")
	waiting := t.start(box, boot, "cat gate")
	ctx, renewed := context.WithCancel(t.ctx)
	t.on(renewals, after(func(http.ResponseWriter, *http.Request, http.Handler) { renewed() }))
	_, err := box.Wait(ctx, waiting)
	want.Equal(t, errors.Is(err, context.Canceled), true)

	t.reopen() // and nobody asks until the lease has ended
	for t.sandbox().State != protocol.BoxPaused {
		setDeadline(time.Millisecond) // again, should a renewal have been on its way
		time.Sleep(10 * time.Millisecond)
	}
	t.wantStatus(provider.Paused, boot)
	t.sh(boot, "echo kept > gate")
	want.Equal(t, t.output(t.connect(), waiting), "kept\n")
}

func cuts(t *trial) {
	boot := t.boot().Boot
	box := t.connect()
	t.sh(boot, "mkfifo gate")
	t.on(inputs, losesAnswer, passes, losesAnswer, fails(429, "slow down"))
	t.on(starts, passes, fails(502, "no route"))
	id := t.start(box, boot, "echo ran >> runs; cat gate runs")
	waited := make(chan string, 1)
	go func() {
		result, err := box.Wait(t.ctx, id)
		if err != nil {
			t.Error(err)
		}
		waited <- string(result.Stdout.Head)
	}()
	t.output(box, t.start(box, boot, "true"))
	t.on(inputs)
	t.on(starts)
	want.NoError(t, t.p.Pause(t.ctx, t.spec.Ref))
	t.wantStatus(provider.Paused, boot)
	want.NoError(t, t.p.Resume(t.ctx, t.spec.Ref))
	const countRelays = "grep -l 'berth[-]relay' /proc/[0-9]*/cmdline | wc -l"
	want.Equal(t, t.output(box, t.start(box, boot, countRelays+"; echo through > gate")), "1\n")
	want.Equal(t, <-waited, "through\nran\n")
}

func garbage(t *trial) {
	boot := t.boot().Boot
	t.reopen()
	redirects := func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}
	floods := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<20))
		}
	}
	for _, bad := range []fault{
		says(200, "null"), says(200, `{"processes":[`), says(200, `[{}]`), says(404, "<html>"), fails(500, strings.Repeat("x", 9000)), redirects, floods,
	} {
		for _, kind := range []string{reads, processLists} {
			t.on(kind, bad)
			_, err := t.p.Probe(t.ctx, t.spec.Ref)
			t.wantPassing(err)
		}
		t.on(lists, bad)
		_, err := t.p.List(t.ctx)
		t.wantPassing(err)
	}
	want.Equal(t, t.count("GET /elsewhere"), 0)
	t.on(kills, says(404, "<html>"))
	t.wantPassing(t.p.Remove(t.ctx, t.spec.Ref))

	for _, kind := range []string{reads, processLists, starts} {
		ctx, giveUp := context.WithCancel(t.ctx)
		t.on(kind, stalls(giveUp))
		_, err := t.p.Connect(ctx, t.spec.Ref)
		want.Equal(t, errors.Is(err, context.Canceled), true)
	}
	want.Equal(t, t.sh(boot, "echo alive"), "alive\n")
}

func frame(body string) string { return "\x00\x00\x00\x00" + string([]byte{byte(len(body))}) + body }

func badStreams(t *trial) {
	started := frame(`{"event":{"start":{"pid":7}}}`)
	for _, stream := range []string{
		"", "\x00\xff\xff\xff\xff", frame(`{"event":{"keepalive":{}}}`), frame("[]"), started, started + "\x02\x00\x00\x00\x02{}",
		started + frame(`{"event":{"data":{"stdout":"not base64"}}}`),
	} {
		t.on(starts, says(200, stream))
		t.wantPassing(t.tryBoot())
	}
	t.wantSandboxes(1)
	t.on(starts, says(200, started+frame(`{"event":{"data":{"stderr":"bm8gb2Q="}}}`)+frame(`{"event":{"end":{"exitCode":127}}}`)))
	want.Contains(t, want.Code(t, t.tryBoot(), protocol.CodeProviderFailed).Message, "no od")
	t.wantSandboxes(0)
}

func listing(t *trial) {
	t.boot()
	want.NoError(t, t.p.Pause(t.ctx, t.spec.Ref))
	marks, later := t.sandbox().Metadata, t.spec.Ref
	marks["berth_life"], later.Life = "3", 3
	t.door.createBehind(t.T, marks)
	foreign := ident.New()
	marks["berth_box"], marks["berth_provider"] = foreign, e2b.Alias
	t.door.createBehind(t.T, marks)

	oneByOne := func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		query := r.URL.Query()
		query.Set("limit", "1")
		query.Set("metadata", "berth_installation=faults") // as a filter that does not work
		r.URL.RawQuery = query.Encode()
		pass.ServeHTTP(w, r)
	}
	t.on(lists, slices.Repeat([]fault{oneByOne}, 100)...)
	refs, err := t.p.List(t.ctx)
	want.NoError(t, err)
	refs = slices.DeleteFunc(refs, func(ref provider.Ref) bool { return ref.Box != t.spec.Box && ref.Box != foreign })
	want.Equal(t, refs, []provider.Ref{later, t.spec.Ref})
	want.NoError(t, t.p.Remove(t.ctx, later))
	t.wantSandboxes(1)
	want.Equal(t, len(t.door.sandboxesOf(t.T, foreign)), 1)

	endless := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("X-Next-Token", ident.New())
		_, _ = io.WriteString(w, "[]")
	}
	t.on(lists, slices.Repeat([]fault{endless}, 1000)...)
	_, err = t.p.List(t.ctx)
	t.wantPassing(err)
	t.on(lists)
}

func keeping(t *trial) {
	keeper, boot := t.p.(provider.Keeper), t.boot().Boot
	t.sh(boot, "echo precious > work")
	wantWork := func(archive io.ReadCloser, err error) {
		want.NoError(t, err)
		defer archive.Close()
		content, err := io.ReadAll(archive)
		want.NoError(t, err)
		want.Contains(t, string(content), "precious")
	}
	want.NoError(t, t.p.Pause(t.ctx, t.spec.Ref))
	wantWork(keeper.ReadWorkspace(t.ctx, t.spec.Ref))
	t.wantStatus(provider.Paused, boot)

	t.on(connects, says(402, ""))
	_, err := keeper.RemoveKeeping(t.ctx, t.spec.Ref, "kept")
	want.Code(t, err, protocol.CodeRestorePointFailed)
	t.on(inputs, slices.Repeat([]fault{fails(500, "oops")}, 100)...)
	_, err = keeper.RemoveKeeping(t.ctx, t.spec.Ref, "kept")
	t.wantPassing(err)
	t.on(inputs)
	t.wantStatus(provider.Paused, boot)

	t.on(kills, losesAnswer, losesAnswer)
	_, err = keeper.RemoveKeeping(t.ctx, t.spec.Ref, "kept")
	t.wantPassing(err)
	t.on(kills)
	kept, err := keeper.RemoveKeeping(t.ctx, t.spec.Ref, "kept")
	want.NoError(t, err)
	want.Equal(t, kept, true)
	wantWork(keeper.ReadSaved(t.ctx, "kept"))
}

func lostNotes(t *trial) {
	boot := t.boot().Boot
	t.sh(boot, "echo kept > work")
	loseNotes := func() {
		want.NoError(t, os.RemoveAll(t.config.Dir))
		t.reopen()
	}
	loseNotes()
	t.wantStatus(provider.Running, boot)
	want.NoError(t, t.p.Pause(t.ctx, t.spec.Ref))
	loseNotes()
	t.wantStatus(provider.Asleep, "")
	want.Equal(t, t.boot().Boot, boot)
	want.Equal(t, t.sh(boot, "cat work"), "kept\n")
	want.Equal(t, t.count(creates), 1)
}
