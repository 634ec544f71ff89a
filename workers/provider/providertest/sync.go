package providertest

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/internal/filesync"
	"github.com/berthworks/berth/workers/provider"
)

func init() {
	optionalPromises = append(optionalPromises,
		promise{name: "a folder is synced both ways", try: syncing},
		promise{name: "a sync ends with its tunnel, and its tunnel with it", try: endingSyncs},
	)
}

// findSync is a script that sets $pid to the process of the box's end of a sync, or to nothing.
const findSync = `pid=; for p in /proc/[0-9]*; do [ "$(tr -d '\0' <$p/cmdline)" = berth-sync ] && pid=${p#/proc/}; done 2>/dev/null; `

func (b *box) openSync() provider.Tunnel {
	b.t.Helper()
	if !b.t.provider.Abilities().Sync {
		b.t.Skip("the provider does not offer this")
	}
	syncer, offered := b.Box.(provider.Syncer)
	if !offered {
		b.t.Fatal("the provider declares Sync, and its box is no Syncer")
	}
	ctx, cancel := context.WithCancel(b.t.ctx)
	defer cancel() // which must not end the tunnel
	tunnel, err := syncer.OpenSync(ctx)
	b.t.must(err)
	context.AfterFunc(b.t.ctx, func() { _ = tunnel.Close() })
	return tunnel
}

func syncing(t *trial) {
	b, local := t.newBox(), t.TempDir()
	tunnel := b.openSync()
	t.must(os.WriteFile(filepath.Join(local, "in"), []byte("from the device"), 0o600))
	b.sh("printf 'from the box' >out")
	session, err := filesync.Open(filesync.Config{Local: local, Remote: "/workspace", State: t.TempDir()})
	t.must(err)
	defer session.Close()
	running, ended := context.WithCancel(t.ctx)
	go func() {
		defer ended()
		_ = session.Run(running, tunnel) // the flush fails too
	}()
	t.must(session.Flush(running))
	b.wantOutput("cat in; echo more >>in; ls -A", "from the devicein\nout\n")
	if got, err := os.ReadFile(filepath.Join(local, "out")); string(got) != "from the box" {
		t.Errorf("the device got %q and %v", got, err)
	}
}

func endingSyncs(t *trial) {
	const appear, vanish = `until ` + findSync + `[ "$pid" ]; do :; done; `, `while ` + findSync + `[ "$pid" ]; do :; done`
	b := t.newBox()
	tunnel := b.openSync()
	b.sh(appear + "kill -STOP $pid")
	t.must(tunnel.Close())
	b.sh(vanish)

	tunnel = b.openSync()
	b.sh(appear + "kill -KILL $pid")
	_, _ = io.Copy(io.Discard, tunnel)
	t.must(t.ctx.Err())
}
