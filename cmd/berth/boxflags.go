package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hosttool"
	"github.com/berthworks/berth/internal/worktree"
)

// boxFlags describe a new box.
type boxFlags struct {
	request                   protocol.BootRequest
	manifest, copy, providers string
	tools                     []string
}

func (f *boxFlags) add(flags *pflag.FlagSet) {
	r := &f.request
	flags.StringVar(&r.Name, "name", "", "the box's `NAME`, unique among live boxes")
	flags.StringVarP(&f.manifest, "file", "f", "", "describe the box by a SANDBOX.md `FILE`, or a registered @owner/slug; flags win over it")
	flags.StringVar(&f.providers, "provider", "", "the `ID[,ID...]` of the provider, and of those to try when it has no room (default local; docker on macOS and Windows)")
	flags.StringVar(&r.Node, "node", "", "in a fleet, boot it on the node with this `NAME`")
	flags.Var(labelFlag(&r.NodeLabels), "node-label", "in a fleet, only on a node that has the label `KEY=value`")
	flags.StringVar(&r.Image, "image", "", "start from the OCI `IMAGE`: a reference, or an archive such as ./image.tar")
	flags.BoolVar(&r.RefreshImage, "pull", false, "ask the registry what the image's tag means now, even if it is cached")
	flags.StringVar(&f.copy, "copy", "", "start the workspace as a copy of `DIR`, with .git and without what .gitignore names")
	flags.StringVar(&r.From, "from", "", "start with the files of `SNAPSHOT`")
	flags.Var(mountFlag(&r.Mounts), "mount", "show a file or folder of the host's as `HOST[:AT][:ro]`; without :ro the box can change it")
	flags.StringArrayVar(&f.tools, "tool", nil, "make the host's program `NAME` available, read-only")
	flags.StringSliceVar(&r.Allow, "allow", nil, "let the box reach `HOST[:PORT]`; berth egress --help has the forms")
	flags.StringVar(&r.EgressIP, "egress-ip", "", "the source `ADDRESS`: shared, auto, dedicated, or the id of a slot in the server's pool")
	flags.StringSliceVar(&r.Secrets, "secret", nil, "give the box your stored secret `NAME` as a variable")
	flags.StringVar(&r.User, "user", "", "run commands as `NAME`: root, or user with the home /home/user (default root)")
	flags.VarP(envFlag(&r.Env), "env", "e", "set `NAME=value` for every command, or pass NAME on from here")
	flags.Var(parsed[float64]{&r.CPUs, parseCPUs}, "cpus", "limit the box to `N` processors, such as 0.5")
	flags.Var(parsed[int64]{&r.MemoryMB, parseMemory}, "memory", "limit the box's memory to `SIZE`, such as 512m or 2g")
	flags.Var(parsed[int64]{&r.TTLMs, parseTTL}, "ttl", "remove the box after `DURATION`, or never with none (default 24h)")
	flags.Var(parsed[*int64]{&r.IdleMs, parseIdle}, "idle", "pause the box after `DURATION` without work, and when its last holder leaves")
	flags.Var(labelFlag(&r.Labels), "label", "mark the box with `KEY=value`")
}

func parseIdle(text string) (*int64, error) {
	ms, err := parseMillis(text)
	return &ms, err
}

func mountFlag(into *[]protocol.Mount) repeated {
	return func(text string) error {
		mount, err := parseMount(text)
		*into = append(*into, mount)
		return err
	}
}

func parseMount(text string) (mount protocol.Mount, err error) {
	if text, mount.ReadOnly = strings.CutSuffix(text, ":ro"); !mount.ReadOnly {
		text = strings.TrimSuffix(text, ":rw")
	}
	drive := filepath.VolumeName(text)
	host, at, placed := strings.Cut(text[len(drive):], ":")
	if host == "" || placed && (!strings.HasPrefix(at, "/") || strings.Contains(at, ":")) {
		return mount, errors.New("a mount reads like ./data, ./data:/data or ./data:/data:ro")
	}
	if mount.Host, err = filepath.Abs(drive + host); !placed {
		at = "/" + strings.TrimPrefix(filepath.ToSlash(mount.Host), "/") // so E:\x is /E:/x
	}
	mount.At = at
	return mount, err
}

// bootRequest does what only the caller's machine can: it reads the manifest, finds the tools and uploads the folder.
func (a *app) bootRequest(ctx context.Context, c *client.Client, f boxFlags) (r protocol.BootRequest, err error) {
	if r = f.request; f.copy != "" && r.From != "" {
		return r, usagef("give --copy or --from, and not both")
	}
	if f.providers != "" {
		ids := strings.Split(strings.ReplaceAll(f.providers, " ", ""), ",")
		r.Provider, r.Fallbacks = ids[0], ids[1:]
	}
	if f.manifest != "" {
		loaded, err := a.readWholeSpec(ctx, f.manifest)
		if err != nil {
			return r, err
		}
		r.ManifestDir, r.Env = loaded.Dir, append(loaded.Spec.CallerEnv(os.LookupEnv), r.Env...)
		if r.Manifest, err = loaded.Spec.MarshalJSON(); err != nil {
			return r, err
		}
	}
	for _, name := range f.tools {
		r.Node = cmp.Or(r.Node, protocol.ThisNode) // also for one in a system folder, which needs no mount
		if err := addTool(&r, name); err != nil {
			return r, err
		}
	}
	if path := r.Image; isImageArchive(path) {
		r.Image = ""
		if r.ImageUpload, err = a.uploadImage(ctx, c, path); err != nil {
			return r, err
		}
	}
	if f.copy != "" {
		r.Upload, err = a.upload(ctx, c, f.copy)
	}
	return r, err
}

// addTool leaves out what the box has by another mount, such as an interpreter that two tools share.
func addTool(r *protocol.BootRequest, name string) error {
	mounts, path, err := hosttool.Find(name)
	for _, mount := range mounts {
		shown := func(other protocol.Mount) bool {
			return other.At == mount.At || other.At == other.Host && strings.HasPrefix(mount.At, other.At+"/")
		}
		if !slices.ContainsFunc(r.Mounts, shown) {
			r.Mounts = slices.DeleteFunc(r.Mounts, func(other protocol.Mount) bool {
				return other.LinkTo != "" && strings.HasPrefix(other.At, mount.At+"/")
			})
			r.Mounts = append(r.Mounts, mount)
		}
	}
	for _, folder := range path {
		if !slices.Contains(r.Path, folder) {
			r.Path = append(r.Path, folder)
		}
	}
	return err
}

func (a *app) upload(ctx context.Context, c *client.Client, dir string) (id string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return "", hostFailure(err)
	}
	defer a.err.busy("copying " + filepath.Base(dir))()
	err = piped(func(w io.Writer) error { return worktree.Pack(w, dir) }, func(archive io.Reader) error {
		upload, err := c.Upload(ctx, dir, archive)
		id = upload.ID
		return err
	})
	return id, hostFailure(err)
}
