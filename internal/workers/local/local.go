// Package local hosts boxes on this machine, in Linux namespaces, as root or as an ordinary user.
//
//	p, err := local.New(local.Config{Dir: filepath.Join(home, "local"), Hide: []string{home}, Log: log})
//
// The provider keeps no box in memory. A box is a folder named by its Ref, which is made first and deleted last, and
// whatever else it comes to own is written there before it can outlive the server. So any provider on the same Dir can
// find, complete or remove what another left at any instant. One provider at a time may change a Dir.
package local

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"

	// The running program is the guest of its boxes, and their end of a sync.
	_ "github.com/berthworks/berth/internal/workers/guest"
	_ "github.com/berthworks/berth/internal/workers/guest/syncend"
	"github.com/berthworks/berth/internal/workers/image"
	"github.com/berthworks/berth/workers/provider"
)

// ID is the name that users choose this provider by.
const ID = "local"

const imagePrefix = "image-"

// SavedImage returns the name under which a Carrier has an image, or "" for what is no pinned name.
func SavedImage(pinned string) string {
	if digest := digestIn(pinned); image.IsDigest(digest) {
		return imagePrefix + strings.TrimPrefix(digest, "sha256:")
	}
	return ""
}

func digestIn(pinned string) string { return pinned[strings.LastIndex(pinned, "@")+1:] }

// Carrier is a provider whose snapshots and restore points lie in berth's home, and so travel in a backup.
type Carrier interface {
	// ExportSaved writes all that a name holds, with owners as the box saw them. It holds up no deletion, and what it
	// writes during one may be incomplete. It fails with provider.ErrNoSaved or ErrTooDeep, or with a fault.
	// The files that it shares with earlier, if that is given, are left out, so that one has to be imported first.
	ExportSaved(ctx context.Context, name, earlier string, to io.Writer) error
	// ImportSaved makes a new name of what ExportSaved wrote, which is not trusted. It flushes nothing.
	ImportSaved(ctx context.Context, name string, from io.Reader) error
	// DeleteAllSaved deletes files that the server's own user may have no power over.
	DeleteAllSaved(ctx context.Context) error
}

// Receiver is a Carrier that takes saved files from another node.
type Receiver interface {
	// ReceiveSaved is ImportSaved, but the name is there in full and on disk or not at all, and shares files with none
	// but earlier. If it is there already, nothing is read.
	ReceiveSaved(ctx context.Context, name, earlier string, from io.Reader) error
}

var (
	// ErrTooDeep means that folders nest too deeply to be copied.
	ErrTooDeep = errors.New("its folders nest too deeply to be copied")
	// ErrMalformed means that ImportSaved was given something that ExportSaved never writes.
	ErrMalformed = errors.New("the saved files are malformed")
)

// Config says where the provider keeps its files.
type Config struct {
	// Dir is a private folder for boxes, snapshots, restore points, images and guest programs. It is created if need be.
	Dir string
	// Hide lists host paths that no box may see, even if they lie in a system folder or a mount.
	Hide []string
	// AdmitMount, if set, may refuse the source of a mount. It gets that as it was given, and again as it is mounted.
	AdmitMount func(path string) error
	Log        *slog.Logger
	// Variant is optional.
	Variant Variant
}

// Variant makes a provider of its own out of local boxes, by changing their commands.
type Variant interface {
	ID() string
	// Prepare looks at a box that has just started, and returns what Adjust needs, which is not empty. An error fails the boot.
	Prepare(ctx context.Context, box provider.Box, boot string, spec provider.Spec) (prepared string, err error)
	Adjust(prepared string, command *provider.Command)
}

func (c Config) id() string {
	if c.Variant != nil {
		return c.Variant.ID()
	}
	return ID
}
