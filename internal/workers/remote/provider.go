package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

// Provider has the methods of every optional interface, and those that the real one lacks are refused. See Is.
type Provider struct {
	link      *nodelink.Link
	described Description
	is        map[string]bool
}

// New makes no call. The Provider is of use for as long as the link is.
func New(link *nodelink.Link, described Description) (*Provider, error) {
	can, room := described.Abilities, described.Abilities.Capacity
	if described.ID == "" || !isWord(described.ID) || strings.Contains(described.ID, "/") || len(described.Is) > maxChecks ||
		room.Boxes < 0 || room.MemoryMB < 0 || room.CPUs < 0 || can.MemoryMB < 0 || can.CPUs < 0 {
		return nil, errMalformed
	}
	p := &Provider{link: link, described: described, is: map[string]bool{}}
	for _, name := range described.Is {
		p.is[name] = true
	}
	return p, nil
}

// ID implements provider.Provider.
func (p *Provider) ID() string { return p.described.ID }

// Abilities implements provider.Provider.
func (p *Provider) Abilities() provider.Abilities { return p.described.Abilities }

// Close leaves the link and the real provider open.
func (p *Provider) Close() error { return nil }

// Check implements provider.Provider.
func (p *Provider) Check(ctx context.Context) (checks []protocol.Check) {
	if err := p.ask(ctx, callCheck, request{}, &checks); err != nil {
		return []protocol.Check{{Name: p.ID(), Status: protocol.CheckFailed, Detail: err.Error(), Remedy: "see that its node runs"}}
	}
	return tameChecks(checks)
}

// Boot implements provider.Provider. It sends the content of Seed.Archive, and not its path.
func (p *Provider) Boot(ctx context.Context, spec provider.Spec) (instance provider.Instance, _ error) {
	r := request{Spec: spec, Archive: spec.Seed.Archive != ""}
	var send func(*nodelink.Stream) error
	if r.Spec.Seed.Archive = ""; r.Archive {
		switch archive, err := os.Open(spec.Seed.Archive); {
		case errors.Is(err, fs.ErrNotExist):
			r.Spec.Seed.Archive = goneArchive
		case err != nil:
			return instance, err
		default:
			defer archive.Close()
			send = sending(ctx, archive)
		}
	}
	err := p.change(ctx, callBoot, r, send, &instance)
	instance.Notes = instance.Notes[:min(len(instance.Notes), maxNotes)]
	for i, note := range instance.Notes {
		instance.Notes[i] = wire.Printable(note)
	}
	if len(instance.Notes) == 0 {
		instance.Notes = nil
	}
	return checked(instance, err, instance.Boot != "" && isWord(instance.Boot) && (instance.Image == "" || isImageName(instance.Image)))
}

// goneArchive takes the place of one that does not exist. Only the provider knows whether the box still needs it.
const goneArchive = "gone"

// Connect implements provider.Provider.
func (p *Provider) Connect(ctx context.Context, ref provider.Ref) (provider.Box, error) {
	if err := p.ask(ctx, callConnect, request{Ref: ref}, nil); err != nil {
		return nil, err
	}
	return p.box(ref), nil
}

// Pause implements provider.Provider.
func (p *Provider) Pause(ctx context.Context, ref provider.Ref) error {
	return p.change(ctx, callPause, request{Ref: ref}, nil, nil)
}

// Resume implements provider.Provider.
func (p *Provider) Resume(ctx context.Context, ref provider.Ref) error {
	return p.change(ctx, callResume, request{Ref: ref}, nil, nil)
}

// Probe implements provider.Provider.
func (p *Provider) Probe(ctx context.Context, ref provider.Ref) (status provider.Status, _ error) {
	err := p.ask(ctx, callProbe, request{Ref: ref}, &status)
	return checked(status, err, soundStatus(status))
}

// Remove implements provider.Provider.
func (p *Provider) Remove(ctx context.Context, ref provider.Ref) error {
	return p.change(ctx, callRemove, request{Ref: ref}, nil, nil)
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context) (refs []provider.Ref, _ error) {
	err := p.ask(ctx, callList, request{}, &refs)
	return checked(refs, err, soundRefs(refs))
}

// Sleep implements provider.Sleeper.
func (p *Provider) Sleep(ctx context.Context, ref provider.Ref) error {
	return p.change(ctx, callSleep, request{Ref: ref}, nil, nil)
}

// Reshape implements provider.Shaper.
func (p *Provider) Reshape(ctx context.Context, spec provider.Spec) error {
	spec.Seed = provider.Seed{}
	return p.change(ctx, callReshape, request{Spec: spec}, nil, nil)
}

// RemoveKeeping implements provider.Keeper.
func (p *Provider) RemoveKeeping(ctx context.Context, ref provider.Ref, name string) (kept bool, _ error) {
	err := p.change(ctx, callRemoveKeeping, request{Ref: ref, Name: name}, nil, &kept)
	return kept, err
}

// Snapshot implements provider.Keeper.
func (p *Provider) Snapshot(ctx context.Context, ref provider.Ref, name string) error {
	return p.change(ctx, callSnapshot, request{Ref: ref, Name: name}, nil, nil)
}

// ReadWorkspace implements provider.Keeper.
func (p *Provider) ReadWorkspace(ctx context.Context, ref provider.Ref) (io.ReadCloser, error) {
	return p.download(ctx, callReadWorkspace, request{Ref: ref})
}

// ReadSaved implements provider.Keeper.
func (p *Provider) ReadSaved(ctx context.Context, name string) (io.ReadCloser, error) {
	return p.download(ctx, callReadSaved, request{Name: name})
}

// DeleteSaved implements provider.Keeper.
func (p *Provider) DeleteSaved(ctx context.Context, name string) error {
	return p.change(ctx, callDeleteSaved, request{Name: name}, nil, nil)
}

// Mark implements provider.Marker.
func (p *Provider) Mark(ctx context.Context, ref provider.Ref, name, earlier string) error {
	return p.change(ctx, callMark, request{Ref: ref, Name: name, Earlier: earlier}, nil, nil)
}

// Unchanged implements provider.Marker.
func (p *Provider) Unchanged(ctx context.Context, ref provider.Ref, mark string) (unchanged bool, _ error) {
	err := p.ask(ctx, callUnchanged, request{Ref: ref, Name: mark}, &unchanged)
	return unchanged, err
}

// Edit implements provider.Editor. The box is not touched until all the content has arrived.
func (p *Provider) Edit(ctx context.Context, ref provider.Ref, edits []provider.Edit) error {
	const perEdit = 256
	list, size := make([]edit, len(edits)), 0
	var contents []io.Reader
	for i, e := range edits {
		list[i], size = edit{[]byte(e.Path), e.Was, e.Becomes}, size+perEdit+2*len(e.Path)
		if e.Becomes.Size > 0 {
			contents = append(contents, &exactly{e.Content, e.Becomes.Size})
		}
	}
	if size > maxBody {
		return protocol.Errorf(protocol.CodeRequestTooLarge, "take them out with `berth diff`, and apply that patch in the box", "%d paths are too many to change at once on another node", len(edits))
	}
	return p.change(ctx, callEdit, request{Ref: ref}, func(stream *nodelink.Stream) error {
		if err := stream.Send(list); err != nil {
			return err
		}
		return sending(ctx, io.MultiReader(contents...))(stream)
	}, nil)
}

// exactly keeps content that is short or long from shifting that of the next edit.
type exactly struct {
	from io.Reader
	left int64
}

func (e *exactly) Read(into []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.from.Read(into[:min(int64(len(into)), e.left)])
	if e.left -= int64(n); e.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// ExportSaved implements local.Carrier.
func (p *Provider) ExportSaved(ctx context.Context, name, earlier string, to io.Writer) error {
	content, err := p.download(ctx, callExport, request{Name: name, Earlier: earlier})
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{to}, content, make([]byte, maxChunk))
	return err
}

// ImportSaved implements local.Carrier.
func (p *Provider) ImportSaved(ctx context.Context, name string, from io.Reader) error {
	return p.change(ctx, callImport, request{Name: name}, sending(ctx, from), nil)
}

// DeleteAllSaved implements local.Carrier.
func (p *Provider) DeleteAllSaved(ctx context.Context) error {
	return p.change(ctx, callDeleteAll, request{}, nil, nil)
}

// ReceiveSaved implements local.Receiver.
func (p *Provider) ReceiveSaved(ctx context.Context, name, earlier string, from io.Reader) error {
	return p.change(ctx, callReceive, request{Name: name, Earlier: earlier}, sending(ctx, from), nil)
}
