package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/decompress"
)

const (
	pullPoll = 250 * time.Millisecond
	// shortDigest is how many digits of a digest are shown.
	shortDigest = 12
)

func (a *app) imageCommand() *cobra.Command {
	list := a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		images, err := c.Images(ctx)
		if err != nil {
			return err
		}
		return a.answer(images, func() error { return a.printImages(images) })
	})
	command := &cobra.Command{
		Use: "image", Aliases: []string{"images"}, Short: "List or delete cached images", Example: "  berth image ls\n  berth image rm debian:13",
		Long: "List or delete the images that boxes have started from. To fetch a tag anew, boot a box with --image and --pull.",
		Args: takes(0, 0), RunE: list,
	}
	var r protocol.RemoveImageRequest
	remove := &cobra.Command{
		Use: "rm IMAGE", Aliases: []string{"remove"}, Short: "Delete an image that no box or snapshot uses, by reference or digest", Example: "  berth image rm debian:13",
		Args: takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Image = args[0]
			removed, err := c.RemoveImage(ctx, r)
			if err != nil {
				return err
			} else if len(removed) == 0 {
				return protocol.Errorf(protocol.CodeImageNotFound, "`berth image ls` shows what is cached", "no cached image has the name or digest %.200q", r.Image)
			}
			return a.answer(removed, func() error { return a.out.linef("%s is deleted", r.Image) })
		}),
	}
	remove.Flags().StringVar(&r.Node, "node", "", "in a fleet, only on the node with this `NAME`")
	command.AddCommand(&cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List cached images", Example: "  berth image ls", Args: takes(0, 0), RunE: list}, remove)
	return command
}

func (a *app) printImages(images []protocol.Image) error {
	rows := make([][]string, len(images))
	for i, image := range images {
		rows[i] = []string{
			fmt.Sprintf("%.*s", shortDigest, strings.TrimPrefix(image.Digest, "sha256:")), cmp.Or(strings.Join(image.Names, ", "), "-"),
			units.HumanSize(float64(image.Bytes)), strconv.Itoa(len(image.Boxes)), strconv.Itoa(len(image.Snapshots)), image.Provider, image.Node, a.out.time(image.AddedAt),
		}
	}
	return a.out.table([]string{"DIGEST", "NAMES", "SIZE", "BOXES", "SNAPSHOTS", "PROVIDER", "NODE", "ADDED"}, rows)
}

// archiveSuffixes also has some that cannot be read, so that such a file's name is never sent to a registry.
var archiveSuffixes = []string{".tar", ".tar.gz", ".tgz", ".tar.zst", ".tar.xz", ".tar.bz2"}

// isImageArchive goes by the name alone, or a file called debian would change what --image debian means.
func isImageArchive(name string) bool {
	return filepath.IsAbs(name) || strings.HasPrefix(name, ".") ||
		slices.ContainsFunc(archiveSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// uploadImage undoes compression, as the server reads the archive in place.
func (a *app) uploadImage(ctx context.Context, c *client.Client, path string) (id string, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return "", protocol.Errorf(protocol.CodeImageNotFound, "check the archive's path", "%v", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return "", protocol.Errorf(protocol.CodeImageInvalid, "pack an OCI layout with `tar -C FOLDER -cf image.tar .`", "%.200q is a folder, and no archive", path)
	}
	defer a.err.busy("copying " + filepath.Base(path))()
	err = piped(func(w io.Writer) error { return copyUnzipped(w, bufio.NewReader(file)) }, func(archive io.Reader) error {
		upload, err := c.Upload(ctx, "", archive)
		id = upload.ID
		return err
	})
	return id, hostFailure(err)
}

func copyUnzipped(to io.Writer, from *bufio.Reader) error {
	for program, magic := range map[string]string{"xz": "\xfd7zXZ\x00", "bzip2": "BZh"} {
		if start, _ := from.Peek(len(magic)); string(start) == magic {
			return protocol.Errorf(protocol.CodeImageInvalid, "undo that with `"+program+" -dk FILE`; gzip and zstd are read as they are", "the image's archive is compressed with %s", program)
		}
	}
	plain, err := decompress.Reader(from)
	if err == nil {
		defer plain.Close()
		_, err = io.Copy(to, plain)
	}
	if _, ofFile := errors.AsType[*fs.PathError](err); err == nil || ofFile || errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return protocol.Errorf(protocol.CodeImageInvalid, "save the image again", "the image's archive is corrupt or cut off")
}

func (a *app) showsPull(r protocol.BootRequest) bool {
	return a.err.terminal && (r.Image != "" || r.ImageUpload != "" || r.From != "" || len(r.Manifest) > 0)
}

// showPull says on a terminal how far the image of a box that boots has come.
func (a *app) showPull(ctx context.Context, c *client.Client, r protocol.BootRequest) (done func()) {
	if !a.showsPull(r) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() {
		for shown := false; ; {
			select {
			case <-time.After(pullPoll):
			case <-ctx.Done():
				if shown {
					fmt.Fprint(a.err, "\r\x1b[K")
				}
				return
			}
			pulls, _ := c.ImagePulls(ctx)
			if i := slices.IndexFunc(pulls, func(p protocol.ImagePull) bool { return r.Image == "" || p.Image == r.Image }); i >= 0 {
				shown = true
				fmt.Fprintf(a.err, "\rpulling the image: %s of %s\x1b[K", units.HumanSize(float64(pulls[i].Done)), units.HumanSize(float64(pulls[i].Total)))
			}
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// awaitPull is showPull for a boot that was not waited for. What went wrong is left for the box's command to say.
func (a *app) awaitPull(ctx context.Context, c *client.Client, r protocol.BootRequest, box protocol.Box, interrupt *interrupts) error {
	if !a.showsPull(r) || box.Image == "" && box.PinnedImage == "" && r.ImageUpload == "" {
		return interrupt.pending()
	}
	defer a.showPull(ctx, c, r)()
	for wait := 2 * time.Millisecond; ; wait = min(wait*5/4, pullPoll) {
		if err := interrupt.pending(); err != nil {
			return err
		}
		if now, err := c.Box(ctx, box.ID); err != nil || now.State != protocol.BoxBooting {
			return nil //nolint:nilerr // see above
		}
		time.Sleep(wait)
	}
}
