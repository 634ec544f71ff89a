// Package providertest is the contract that every provider must pass, tried on real boxes.
//
//	func TestContract(t *testing.T) {
//		providertest.Run(t, providertest.Subject{Open: open, Leftovers: leftovers})
//	}
//
// The boxes need a POSIX sh, the usual small tools (those of coreutils or busybox) and setsid.
package providertest

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

// patience turns a call that hangs into a failure. It measures nothing.
const patience = 2 * time.Minute

// Subject is the provider to be tried.
type Subject struct {
	// Open returns a new provider, as after a restart: all that it returns see the same boxes. The suite closes each
	// before it opens the next.
	Open func(t *testing.T) provider.Provider
	// Leftovers names whatever exists of a box, found by other means than asking the provider.
	Leftovers func(t *testing.T, ref provider.Ref) []string
	// Halt ends a box's processes behind the provider's back, as a reboot of its host would. Leave it nil if no box of
	// this provider can be asleep.
	Halt func(t *testing.T, ref provider.Ref)
	// Image, for an Imager, gives one with a shell and its tools in /bin, and the version in both the file /etc/version
	// and the variable VERSION.
	Image func(t *testing.T, version string) provider.ImageSource
	// SideBySide tries the promises in parallel, each with a provider of its own, for boxes that are slow to make.
	SideBySide bool
	// ShareBox tries the promises about commands and files one after another in one box, which is emptied in between with
	// rm. That too is for boxes that are slow to make.
	ShareBox bool
	// OwnHostname says that the provider cannot give a box the Spec's.
	OwnHostname bool
}

// Run tries each promise of package provider as a subtest.
func Run(t *testing.T, subject Subject) {
	var all []promise
	for _, group := range []struct {
		name     string
		promises []promise
	}{
		{"lifecycle", lifecyclePromises}, {"exec", execPromises}, {"stream", streamPromises}, {"files", filePromises},
		{"optional", optionalPromises}, {"keeper", keeperPromises}, {"marks", markPromises}, {"images", imagePromises},
	} {
		for _, p := range group.promises {
			p.name = group.name + "/" + p.name
			all = append(all, p)
		}
	}
	if subject.ShareBox {
		tryInOneBox(t, subject, all)
		all = slices.DeleteFunc(all, func(p promise) bool { return p.shares })
	}
	for _, p := range all {
		t.Run(p.name, func(t *testing.T) {
			if subject.SideBySide && !p.alone {
				t.Parallel()
			}
			if p.applies == nil || p.applies(subject) {
				p.try(newTrial(t, subject))
			} else {
				t.Skip("the provider has no such state")
			}
		})
	}
}

// tryInOneBox removes the box before it returns, since a provider may have room for only one.
func tryInOneBox(parent *testing.T, subject Subject, all []promise) {
	open := subject.Open
	subject.Open = func(*testing.T) provider.Provider { return open(parent) } // as it outlasts a subtest
	ref, shared := anyRef(), subject.Open(parent)
	for _, p := range all {
		if p.shares {
			parent.Run(p.name, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(context.Background(), patience)
				defer cancel()
				tr := &trial{T: t, ctx: ctx, subject: subject, provider: shared, shared: &ref}
				defer func() { shared = tr.provider }()
				p.try(tr)
			})
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := errors.Join(shared.Remove(ctx, ref), shared.Close()); err != nil {
		parent.Errorf("remove the shared box: %v", err)
	}
}

type promise struct {
	name    string
	try     func(*trial)
	applies func(Subject) bool
	alone   bool // it counts all boxes
	shares  bool // it needs only one box with an empty workspace, and leaves that running
}

// trial is one subtest and the provider that it has open.
type trial struct {
	*testing.T
	ctx      context.Context
	subject  Subject
	provider provider.Provider
	shared   *provider.Ref
}

func newTrial(t *testing.T, subject Subject) *trial {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	tr := &trial{T: t, ctx: ctx, subject: subject, provider: subject.Open(t)}
	t.Cleanup(func() {
		cancel()
		tr.must(tr.provider.Close())
	})
	return tr
}

// restart replaces the provider, as a new server process would.
func (t *trial) restart() {
	t.must(t.provider.Close())
	t.provider = t.subject.Open(t.T)
}

func (t *trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *trial) wantErr(doing string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", doing, got, want)
	}
}

func (t *trial) wantCode(doing string, err error, want protocol.Code) {
	t.Helper()
	if refusal, ok := errors.AsType[*protocol.Error](err); !ok || refusal == nil || refusal.Code != want || refusal.Remedy == "" {
		t.Errorf("%s: got %v, want %s with a remedy", doing, err, want)
	}
}

func anyRef() provider.Ref {
	return provider.Ref{Box: strings.ToLower(rand.Text()[:12]), Installation: "contract", Incarnation: "first"}
}

// newRef names a box that does not exist, and is removed when the test ends.
func (t *trial) newRef() provider.Ref {
	ref := anyRef()
	t.removeLater(ref)
	return ref
}

func (t *trial) removeLater(ref provider.Ref) {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := t.provider.Remove(ctx, ref); err != nil {
			t.Errorf("remove box %s: %v", ref.Box, err)
		}
	})
}

// box is a booted box and a way into it.
type box struct {
	provider.Box
	t    *trial
	ref  provider.Ref
	boot string
}

func (t *trial) newBox() *box {
	if t.shared == nil {
		return t.boot(t.newRef())
	}
	b := t.boot(*t.shared)
	b.sh("rm -rf ./*")
	return b
}

func (t *trial) boot(ref provider.Ref) *box {
	t.Helper()
	return t.bootSpec(provider.Spec{Ref: ref, Hostname: ref.Box})
}

func (t *trial) bootSpec(spec provider.Spec) *box {
	t.Helper()
	instance, err := t.provider.Boot(t.ctx, spec)
	t.must(err)
	b := &box{t: t, ref: spec.Ref, boot: instance.Boot}
	b.connect()
	return b
}

func (b *box) connect() {
	b.t.Helper()
	connected, err := b.t.provider.Connect(b.t.ctx, b.ref)
	b.t.must(err)
	b.t.Cleanup(func() { _ = connected.Close() })
	b.Box = connected
}

// acrossRestart lets go of the box, and reaches it again through a new provider.
func (b *box) acrossRestart() {
	b.t.must(b.Close())
	b.t.restart()
	b.connect()
}

var lastExec atomic.Int64

func (b *box) command(args ...string) provider.Command {
	return provider.Command{ID: "exec" + strconv.FormatInt(lastExec.Add(1), 10), Boot: b.boot, Args: args}
}

func (b *box) script(text string) provider.Command { return b.command("sh", "-c", text) }

func (b *box) wait(id string) provider.Result {
	b.t.Helper()
	result, err := b.Wait(b.t.ctx, id)
	b.t.must(err)
	return result
}

func (b *box) run(cmd provider.Command) provider.Result {
	b.t.Helper()
	b.t.must(b.Start(b.t.ctx, cmd))
	return b.wait(cmd.ID)
}

// sh runs a script that must succeed, and returns its output.
func (b *box) sh(text string) string {
	b.t.Helper()
	result := b.run(b.script(text))
	if result.ExitCode != 0 || result.Signal != 0 || result.NotStarted != nil {
		b.t.Fatalf("%s: exit code %d, signal %d, %v: %s", text, result.ExitCode, result.Signal, result.NotStarted, result.Stderr.Head)
	}
	return string(result.Stdout.Head)
}

func (b *box) wantOutput(text, want string) {
	b.t.Helper()
	if got := b.sh(text); got != want {
		b.t.Errorf("%s: printed %q, want %q", text, got, want)
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}
