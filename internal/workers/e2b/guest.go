package e2b

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"strings"

	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/guest/program"
)

// Boxes outlive upgrades, so these places are promised like the guest protocol.
const (
	workspace    = "/workspace"
	guestFolder  = "/var/lib/berth"
	guestPath    = guestFolder + "/guest"
	guestAddress = "@berth-e2b"
	// templatePath is where a template may have berth, which spares each box the upload.
	templatePath = "/usr/local/bin/berth"
)

// surveyScript makes the key that keeps the sandbox's other users from the guest. It prints the kind of machine, and the
// digests of the programs that are there.
const surveyScript = `set -e; umask 077; mkdir -p ` + guestFolder + `; cd ` + guestFolder + `
[ -s key ] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' > key; [ -s key ]
if [ -n "$1" ]; then mkdir -p ` + workspace + `; chown 0:0 ` + workspace + `; chmod 755 ` + workspace + `; fi
[ -e guest ] || [ ! -x ` + templatePath + ` ] || ln -sf ` + templatePath + ` guest
uname -m; [ ! -e guest ] || sha256sum < guest`

const installScript = `set -e; cd ` + guestFolder + `; gzip -df new.gz; chmod 700 new; mv -f new guest; sha256sum < guest`

// guestScript runs the guest's program in one of its roles.
const guestScript = hosted.KeyVariable + `=$(cat ` + guestFolder + `/key) exec ` + guestPath + ` "$@"`

var openGuest = program.Open

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

// runGuest starts the guest of a running sandbox unless it has one, and notes its boot.
func (b *box) runGuest(ctx context.Context, f found) error {
	d, err := b.daemon(f.sandbox)
	if err != nil {
		return err
	}
	running, err := d.processes(ctx)
	if err == nil && running.boot() == "" {
		b.unlink()
		err = b.startGuest(ctx, d)
	}
	if err != nil {
		return err
	}
	guest := b.direct(f)
	defer guest.Close()
	hello, err := guest.Hello(ctx)
	if err != nil {
		return err
	} else if !isName(hello.Boot, "") {
		return errMalformed
	}
	return b.amend(func(n *note) { n.Boot = hello.Boot })
}

// startGuest can be repeated, since a second guest ends at once.
func (b *box) startGuest(ctx context.Context, d daemon) error {
	if err := b.installGuest(ctx, d); err != nil {
		return err
	}
	config := hosted.Config{Address: guestAddress, Boot: ident.New()}
	p, err := d.start(ctx, ctx, guestTag+config.Boot, guestScript, config.Args()...)
	if err != nil {
		return err
	}
	return p.Close()
}

func (b *box) installGuest(ctx context.Context, d daemon) error {
	var isNew string
	if b.noted().HalfMade {
		isNew = "new"
	}
	survey, err := d.run(ctx, "be prepared", surveyScript, isNew)
	if err != nil {
		return err
	}
	machine, present, _ := strings.Cut(survey, "\n")
	arch, known := architectures[machine]
	if !known {
		return unfitTemplate("run berth's guest", "its machine is "+quote(machine, d.token))
	}
	program, err := openGuest(arch)
	if err != nil {
		return err
	}
	defer program.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, program)
	digest := hex.EncodeToString(hash.Sum(nil))
	if err != nil || strings.HasPrefix(present, digest) {
		return err
	}
	if err := d.upload(ctx, guestFolder+"/new.gz", io.NewSectionReader(program, 0, size)); err != nil {
		return err
	}
	if present, err = d.run(ctx, "unpack berth's guest", installScript); err == nil && !strings.HasPrefix(present, digest) {
		err = errMalformed
	}
	return err
}
