package natsapi

import (
	"math"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
)

// startJetStream waits for the first reader, so that a door which only takes requests touches no disk. NATS also turns
// JetStream off by itself after some faults.
func (d *Door) startJetStream() error {
	d.startingJetStream.Lock()
	defer d.startingJetStream.Unlock()
	if d.server.JetStreamEnabled() {
		return nil
	}
	if err := os.MkdirAll(d.storeOf(""), 0o700); err != nil {
		return err
	}
	return d.server.EnableJetStream(&server.JetStreamConfig{StoreDir: d.Dir, MaxStore: math.MaxInt64 / 2, MaxMemory: 1 << 20})
}

func (d *Door) storeOf(account string) string {
	return filepath.Join(d.Dir, server.JetStreamStoreDir, account)
}

func (d *Door) hasStream(account string) bool {
	_, err := os.Stat(filepath.Join(d.storeOf(account), "streams", protocol.StreamEvents))
	return err == nil
}

func (d *Door) hasConsumers(account string) bool {
	consumers, _ := os.ReadDir(filepath.Join(d.storeOf(account), "streams", protocol.StreamEvents, "obs"))
	return len(consumers) > 0
}

func (d *Door) discard(account string) error { return hostfs.RemoveAll(d.Dir, d.storeOf(account)) }

// sweep deletes the stores of tokens that have ended.
func (d *Door) sweep() {
	stores, _ := os.ReadDir(d.storeOf(""))
	for _, store := range stores {
		actor, id, ours := parseAccountName(store.Name())
		if !ours || d.ctx.Err() != nil {
			continue
		}
		active, err := d.Service.IsActive(d.ctx, actor, id)
		d.mu.Lock()
		closing := d.accounts[store.Name()] != nil
		d.mu.Unlock()
		if active || closing || err != nil {
			continue
		}
		if err := d.discard(store.Name()); err != nil {
			d.Logger.Warn("the event stream of a token that has ended could not be deleted", "actor", actor, "error", err)
		}
	}
}
