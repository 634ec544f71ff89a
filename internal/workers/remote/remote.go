// Package remote is a provider.Provider whose work is done at the other end of a link.
//
//	described := remote.Serve(routes, remote.Config{Providers: providers, Scratch: dir}) // where the providers are
//	p, err := remote.New(link, described[0])                                             // at the other end
//
// The serving end keeps nothing between calls. All that it answers is untrusted, and is bounded and checked here. A cut
// link is a passing fault: it never reads as provider.ErrNoBox, or as the end of any content.
package remote

import (
	"io/fs"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/workers/provider"
)

// maxBody is that of a command or a list of edits, which follows its request.
const maxBody = 64 << 20

// method names a call. The names, and the JSON of what goes with them, are the same in every release.
type method string

const (
	callCheck         method = "provider.check"
	callBoot          method = "provider.boot"
	callConnect       method = "provider.connect"
	callPause         method = "provider.pause"
	callResume        method = "provider.resume"
	callProbe         method = "provider.probe"
	callRemove        method = "provider.remove"
	callList          method = "provider.list"
	callSleep         method = "provider.sleep"
	callReshape       method = "provider.reshape"
	callRemoveKeeping method = "provider.remove_keeping"
	callSnapshot      method = "provider.snapshot"
	callReadWorkspace method = "provider.read_workspace"
	callReadSaved     method = "provider.read_saved"
	callDeleteSaved   method = "provider.delete_saved"
	callMark          method = "provider.mark"
	callUnchanged     method = "provider.unchanged"
	callEdit          method = "provider.edit"
	callExport        method = "provider.export"
	callImport        method = "provider.import"
	callReceive       method = "provider.receive"
	callDeleteAll     method = "provider.delete_all"

	callStart     method = "box.start"
	callRun       method = "box.run" // a start, and then a wait
	callStream    method = "box.stream"
	callWait      method = "box.wait"
	callCancel    method = "box.cancel"
	callForget    method = "box.forget"
	callStat      method = "box.stat"
	callReadFile  method = "box.read_file"
	callWriteFile method = "box.write_file"
	callReadTree  method = "box.read_tree"
	callWriteTree method = "box.write_tree"
	callDial      method = "box.dial"
	callListening method = "box.listening"
	callSync      method = "box.sync"
	callTerminal  method = "box.terminal"
	callRecording method = "box.recording"
)

// Of two sentinels that an error has, the later crosses.
var sentinels = []error{
	fs.ErrExist, local.ErrTooDeep, local.ErrMalformed, provider.ErrNoSaved, provider.ErrStale, provider.ErrNotListening,
	provider.ErrNoExec, provider.ErrOtherBoot, provider.ErrAsleep, provider.ErrNoBox,
}

// lasting leaves out callStream and callWait, since the command that they are for has been let in.
var lasting = []method{
	callRun, callFollow, callTerminal, callDial, callSync, callWatch, callReadFile, callWriteFile, callReadTree, callWriteTree, callFetch, callStore,
}

func (m method) onLink() nodelink.Method[request, nodelink.None] {
	return nodelink.Method[request, nodelink.None]{Name: string(m), Sentinels: sentinels, Lasting: slices.Contains(lasting, m)}
}

// request has what any call needs. Texts of the user's are bytes, since JSON would mend those that are not UTF-8.
type request struct {
	Provider string         `json:"provider"`
	Ref      provider.Ref   `json:"ref,omitzero"`
	Spec     provider.Spec  `json:"spec,omitzero"`
	Archive  bool           `json:"archive,omitzero"` // which follows as content
	Name     string         `json:"name,omitzero"`
	Earlier  string         `json:"earlier,omitzero"`
	Exec     string         `json:"exec,omitzero"`
	Cancel   cancellation   `json:"cancel,omitzero"`
	Path     []byte         `json:"path,omitzero"`
	Mode     uint32         `json:"mode,omitzero"`
	Files    wire.Files     `json:"files,omitzero"`
	Port     uint16         `json:"port,omitzero"`
	Note     jsontext.Value `json:"note,omitzero"`

	Image provider.ImageSource `json:"image,omitzero"`

	FromStart bool              `json:"fromStart,omitzero"`
	Steering  provider.Steering `json:"steering,omitzero"`
}

type cancellation struct {
	Signal  int   `json:"signal"`
	GraceNs int64 `json:"graceNs"`
	Abandon bool  `json:"abandon"`
}

type edit struct {
	Path    []byte         `json:"path"`
	Was     provider.Entry `json:"was"`
	Becomes provider.Entry `json:"becomes"`
}

// Description is what is known of a provider without a call.
type Description struct {
	ID        string             `json:"id"`
	Abilities provider.Abilities `json:"abilities"`
	// Is names the optional interfaces that it has.
	Is []string `json:"is"`
}

func is[T any](p provider.Provider) bool {
	_, ok := p.(T)
	return ok
}

// optional has a nil pointer to each optional interface, by which Is finds its name.
var optional = []struct {
	name    string
	pointer any
	has     func(provider.Provider) bool
}{
	{"sleeper", (*provider.Sleeper)(nil), is[provider.Sleeper]},
	{"shaper", (*provider.Shaper)(nil), is[provider.Shaper]},
	{"meter", (*provider.Meter)(nil), is[provider.Meter]},
	{"keeper", (*provider.Keeper)(nil), is[provider.Keeper]},
	{"marker", (*provider.Marker)(nil), is[provider.Marker]},
	{"editor", (*provider.Editor)(nil), is[provider.Editor]},
	{"imager", (*provider.Imager)(nil), is[provider.Imager]},
	{"image-lister", (*provider.ImageLister)(nil), is[provider.ImageLister]},
	{"networker", (*provider.Networker)(nil), is[provider.Networker]},
	{"carrier", (*local.Carrier)(nil), is[local.Carrier]},
	{"receiver", (*local.Receiver)(nil), is[local.Receiver]},
}

func describe(p provider.Provider) Description {
	described := Description{ID: p.ID(), Abilities: p.Abilities()}
	for _, o := range optional {
		if o.has(p) {
			described.Is = append(described.Is, o.name)
		}
	}
	return described
}

// Is reports whether a provider has the optional interface T where it really is. A Provider has the methods of all but
// provider.Networker, so a type assertion cannot tell.
func Is[T any](p provider.Provider) bool {
	far, isFar := p.(*Provider)
	if !isFar {
		return is[T](p)
	}
	return far.Has((*T)(nil))
}

// Has is Is for a nil pointer to the interface.
func (p *Provider) Has(pointer any) bool {
	for _, o := range optional {
		if o.pointer == pointer {
			return p.is[o.name]
		}
	}
	return false
}

// As is a type assertion that heeds Is.
func As[T any](p provider.Provider) (able T, ok bool) {
	if Is[T](p) {
		able, ok = p.(T)
	}
	return able, ok
}

func lacks(what, remedy string) error {
	return protocol.Errorf(protocol.CodeCannotEnforce, remedy, "the box's provider %s", what)
}
