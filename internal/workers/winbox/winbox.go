// Package winbox is the provider that runs a box in Windows Sandbox.
//
// A box is a folder on the host, and while it runs also a sandbox whose id that folder records before it is started. So
// any later server can adopt or stop it. A box whose sandbox has ended is asleep, and has only its workspace left.
package winbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/internal/workers/winbox/runfolder"
	"github.com/berthworks/berth/workers/provider"
)

// ID is the provider's name.
const ID = "windows-sandbox"

const boxesFolder, savedFolder = "boxes", "saved"

// Provider hosts one box at a time, as Windows Sandbox runs no more.
type Provider struct {
	dir, home string
	// turn is held by whatever changes a box.
	turn chan struct{}

	mu       sync.Mutex
	channels map[provider.Ref]*channel // nil once it is closed
}

// channel is the way into a box that has been found ready.
type channel struct {
	folder *runfolder.Folder
	link   *runfolder.Link
	boot   string
}

// New returns a provider that keeps its boxes in dir, and never shows them home. It touches nothing until it is used.
func New(dir, home string) *Provider {
	return &Provider{dir: dir, home: home, turn: make(chan struct{}, 1), channels: map[provider.Ref]*channel{}}
}

// ID implements provider.Provider.
func (*Provider) ID() string { return ID }

// Abilities implements provider.Provider.
func (*Provider) Abilities() provider.Abilities {
	return provider.Abilities{MemoryLimit: true, Mounts: true, AllowList: true, Capacity: protocol.Capacity{Boxes: 1}}
}

// Check implements provider.Provider.
func (*Provider) Check(ctx context.Context) []protocol.Check {
	check := protocol.Check{Name: ID, Status: protocol.CheckOK, Detail: "Windows Sandbox answers, and runs one box at a time"}
	if _, err := runningSandboxes(ctx); err != nil {
		check = providerkit.Finding(ID, protocol.CheckLimited, err, howToInstall)
	}
	return []protocol.Check{check}
}

// record is what the host knows of a box. The guest cannot reach it.
type record struct {
	Ref provider.Ref `json:"ref"`
	// Seeded says that the workspace is whole. Start is its digest at that time, or empty if it counts as changed.
	Seeded bool   `json:"seeded,omitzero"`
	Start  string `json:"start,omitzero"`
	// Allow is that of its first boot, as a waking is given none.
	Allow []string `json:"allow,omitempty"`
	// Sandbox is the id of its latest sandbox, and so also its boot.
	Sandbox string   `json:"sandbox,omitzero"`
	Notes   []string `json:"notes,omitempty"`
}

func (p *Provider) dirOf(ref provider.Ref) boxDir {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d", ref.Box, ref.Installation, ref.Incarnation, ref.Life))
	return boxDir(filepath.Join(p.dir, boxesFolder, fmt.Sprintf("%x", sum[:8])))
}

func (d boxDir) load() (r record, _ error) {
	text, err := os.ReadFile(d.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, provider.ErrNoBox
	} else if err != nil {
		return r, err
	}
	return r, json.Unmarshal(text, &r)
}

func (d boxDir) store(r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return hostfs.WriteFile(d.path(recordFile), text, 0o600)
}

func (p *Provider) takeTurn(ctx context.Context) (done func(), _ error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case p.turn <- struct{}{}:
		return func() { <-p.turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// awake returns the record of a box whose sandbox runs.
func (p *Provider) awake(ctx context.Context, ref provider.Ref) (record, error) {
	r, err := p.dirOf(ref).load()
	if err != nil {
		return r, err
	} else if r.Sandbox == "" {
		return r, provider.ErrAsleep
	}
	running, err := runningSandboxes(ctx)
	if err == nil && !slices.Contains(running, r.Sandbox) {
		p.hangUp(ref, r.Sandbox)
		err = provider.ErrAsleep
	}
	return r, err
}

// channelTo asks the launcher nothing while the box answers.
func (p *Provider) channelTo(ctx context.Context, ref provider.Ref) (*channel, error) {
	p.mu.Lock()
	c := p.channels[ref]
	p.mu.Unlock()
	if c != nil && !c.link.IsCut() {
		return c, nil
	}
	done, err := p.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	r, err := p.awake(ctx, ref)
	if err != nil {
		return nil, err
	}
	return p.openChannel(r)
}

var (
	errNoGuest  = errors.New("the box's sandbox runs, but its guest has not started")
	errNotReady = errors.New("the box's sandbox runs, but its guest is not ready")
)

// openChannel needs the turn.
func (p *Provider) openChannel(r record) (*channel, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.channels == nil {
		return nil, errors.New("the provider is closed")
	} else if c := p.channels[r.Ref]; c != nil && c.boot == r.Sandbox && !c.link.IsCut() {
		return c, nil
	} else if c != nil {
		c.close()
		delete(p.channels, r.Ref)
	}
	folder, err := runfolder.Open(p.dirOf(r.Ref).path(runFolder))
	if err != nil {
		return nil, err
	}
	c := &channel{folder: folder, boot: r.Sandbox}
	switch status := folder.Status(); status.Phase {
	case runfolder.Ready:
		c.link, err = folder.Link()
	case runfolder.Failed:
		err = protocol.Errorf(protocol.CodeProviderFailed, "close the sandbox's window if it is open, and try again", "the box's guest has failed: %s", wire.Printable(status.Error))
	case "":
		err = errNoGuest
	default:
		err = errNotReady
	}
	if err != nil {
		_ = folder.Close()
		return nil, err
	}
	p.channels[r.Ref] = c
	return c, nil
}

func (c *channel) close() { _, _ = c.link.Close(), c.folder.Close() }

func (p *Provider) hangUp(ref provider.Ref, boot string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.channels[ref]; c != nil && c.boot == boot {
		c.close()
		delete(p.channels, ref)
	}
}

// box has only those of a client's methods that a Windows guest serves.
type box struct {
	provider.Box
	provider.Terminals
}

// Connect implements provider.Provider.
func (p *Provider) Connect(ctx context.Context, ref provider.Ref) (provider.Box, error) {
	if _, err := p.channelTo(ctx, ref); err != nil {
		return nil, err
	}
	guest := client.New(func(ctx context.Context) (io.ReadWriteCloser, error) {
		c, err := p.channelTo(ctx, ref)
		if err != nil {
			return nil, err
		}
		return c.link.Dial(ctx)
	})
	return box{guest, guest}, nil
}

// Probe implements provider.Provider.
func (p *Provider) Probe(ctx context.Context, ref provider.Ref) (provider.Status, error) {
	r, err := p.awake(ctx, ref)
	if errors.Is(err, provider.ErrAsleep) {
		return provider.Status{State: provider.Asleep}, nil
	}
	var c *channel
	if err == nil {
		c, err = p.channelTo(ctx, ref)
	}
	if err == nil {
		err = c.greet(ctx)
	}
	if err != nil {
		return provider.Status{}, err
	}
	return provider.Status{State: provider.Running, Boot: r.Sandbox}, nil
}

func (c *channel) greet(ctx context.Context) error {
	guest := client.New(func(ctx context.Context) (io.ReadWriteCloser, error) { return c.link.Dial(ctx) })
	defer guest.Close()
	hello, err := guest.Hello(ctx)
	if err == nil && hello.Boot != c.boot {
		err = errors.New("the box's guest is not the one that was started")
	}
	return err
}

// Pause implements provider.Provider.
func (*Provider) Pause(context.Context, provider.Ref) error {
	return cannot("remove the box with `berth rm` when you are done with it", "Windows Sandbox cannot be paused")
}

// Resume implements provider.Provider.
func (p *Provider) Resume(ctx context.Context, ref provider.Ref) error { return p.Pause(ctx, ref) }

// List implements provider.Provider.
func (p *Provider) List(context.Context) (refs []provider.Ref, _ error) {
	entries, err := os.ReadDir(filepath.Join(p.dir, boxesFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if r, err := boxDir(filepath.Join(p.dir, boxesFolder, entry.Name())).load(); err == nil {
			refs = append(refs, r.Ref)
		} else if entry.IsDir() && !errors.Is(err, provider.ErrNoBox) {
			return nil, err
		}
	}
	return refs, nil
}

// Close implements provider.Provider.
func (p *Provider) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.channels {
		c.close()
	}
	p.channels = nil
	return nil
}
