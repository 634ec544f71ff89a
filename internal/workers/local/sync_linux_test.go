//go:build amd64 || arm64

package local

import (
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

func TestASyncIsConfinedLikeACommand(t *testing.T) {
	b := boot(t, open(t), provider.Spec{})
	tunnel, err := b.Box.(provider.Syncer).OpenSync(patient(t))
	must(t, err)
	defer tunnel.Close()
	process := strings.TrimSpace(b.sh(`until grep -ls '^berth-sync' /proc/[0-9]*/cmdline; do :; done | xargs dirname`))

	const describe = `cd "$1"; grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp)' status; cat cgroup; grep 'Max processes' limits; readlink root ns/mnt ns/net ns/user`
	want.Equal(t, b.sh(describe, process), b.sh(describe, "/proc/self"))
	// Every box starts from that file, and under an ordinary user the box's root owns it.
	want.Contains(t, b.sh(`! touch "$1/exe" 2>&1 && ! chmod 555 "$1/exe" 2>&1`, process), "Read-only file system")
}
