package logstore

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/want"
)

// fleet is a cluster of replicas in this process, which trust each other's keys.
type fleet struct {
	t        testing.TB
	trusted  sync.Map // by public key
	configs  []ReplicaConfig
	replicas []*Replica
}

func testLogger(name string) *slog.Logger {
	if os.Getenv("BERTH_TEST_LOG") == "" {
		return slog.New(slog.DiscardHandler)
	}
	return slog.Default().With("node", name)
}

// newFleet returns three servers with an empty log.
func newFleet(t testing.TB) *fleet {
	f := &fleet{t: t}
	f.add(3)
	want.NoError(t, f.replicas[0].Create(t.Context()))
	f.awaitReplicas(0, 3)
	return f
}

func newCertificate(t testing.TB) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	want.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, public, private)
	want.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

// identity leaves it to the replica to demand a certificate of those who dial.
func (f *fleet) identity() *tls.Config {
	certificate := newCertificate(f.t)
	f.trusted.Store(string(certificate.Certificate[0]), true)
	return &tls.Config{
		Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true,
		VerifyPeerCertificate: func(raw [][]byte, _ [][]*x509.Certificate) error {
			if _, ok := f.trusted.Load(string(raw[0])); !ok {
				return errors.New("a stranger")
			}
			return nil
		},
	}
}

func (f *fleet) routes() (routes []string) {
	for _, config := range f.configs {
		routes = append(routes, config.Listen)
	}
	return routes
}

func (f *fleet) add(count int) {
	old := len(f.configs)
	for i := range count {
		name := fmt.Sprintf("s%d", old+i)
		f.configs = append(f.configs, ReplicaConfig{
			Dir: f.t.TempDir(), Cluster: "fleet", Node: name, Listen: testenv.FreeAddress(f.t),
			TLS: f.identity(), OnDiskFull: func() {}, Logger: testLogger(name),
		})
		f.replicas = append(f.replicas, nil)
	}
	for i, r := range f.replicas {
		if i < old {
			want.NoError(f.t, r.SetRoutes(f.routes()))
		} else {
			f.open(i)
		}
	}
}

func (f *fleet) open(i int) *Replica {
	f.configs[i].Routes = f.routes()
	r, err := OpenReplica(f.t.Context(), f.configs[i])
	want.NoError(f.t, err)
	f.t.Cleanup(func() { r.halt() })
	f.replicas[i] = r
	return r
}

func (f *fleet) leader() (leader int) {
	eventually(f.t, "a leader", func() error {
		for i, r := range f.replicas {
			if leader = i; r.Leads() {
				return nil
			}
		}
		return errNoQuorum
	})
	return leader
}

func (f *fleet) awaitReplicas(asker, count int) {
	f.t.Helper()
	f.awaitReplicasOf(asker, count, count)
}

func (f *fleet) awaitReplicasOf(asker, count, up int) {
	f.t.Helper()
	eventually(f.t, "all replicas", func() error {
		wanted, current, err := f.replicas[asker].Replicas(f.t.Context())
		if err == nil && (wanted != count || current != up) {
			err = fmt.Errorf("%d of %d are current", current, wanted)
		}
		return err
	})
}

// awaitFiles waits until the server's own files hold exactly commits 1 through last.
func (f *fleet) awaitFiles(i int, last uint64) {
	f.t.Helper()
	eventually(f.t, "the files of "+f.configs[i].Node, func() error {
		var intact uint64
		_, err := Salvage(f.configs[i].Dir)(func(record engine.Record) error {
			if string(record.Stored) == string(commitNumbered(record.Number)) {
				intact++
			}
			return nil
		})
		if err == nil && intact != last {
			err = fmt.Errorf("%d of %d commits are there", intact, last)
		}
		return err
	})
}

func eventually(t testing.TB, what string, try func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for err := try(); err != nil; err = try() {
		if !timespan.Pause(ctx, 20*time.Millisecond) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// attract asks again, as a leader does, since a busy machine's election may go to another.
func attract(t testing.TB, r *Replica) {
	t.Helper()
	eventually(t, "the lead", func() error { return r.Attract(t.Context()) })
}

func commitNumbered(n uint64) []byte { return fmt.Appendf(nil, "commit %06d", n) }

// fill appends as the engine does, which offers a commit again until it knows the outcome.
func fill(t testing.TB, log engine.Log, first, last uint64) {
	t.Helper()
	for n := first; n <= last; n++ {
		eventually(t, "an append", func() error { return log.Append(t.Context(), n, commitNumbered(n)) })
	}
}

// wantLog reads the whole log once, with no second try.
func wantLog(t testing.TB, log engine.Log, last uint64) {
	t.Helper()
	var got uint64
	eventually(t, "the log's end", func() (err error) {
		got, err = log.Last(t.Context())
		return err
	})
	want.Equal(t, got, last)
	for next := uint64(1); next <= last; {
		records, err := readAt(t.Context(), log, next, 100)
		want.NoError(t, err)
		for _, record := range records {
			want.Equal(t, string(record.Stored), string(commitNumbered(next)))
			next++
		}
	}
}
