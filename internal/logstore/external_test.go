package logstore

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func configFor(stock testenv.NATSCluster) ExternalConfig {
	return ExternalConfig{URL: stock.URL(), MonitorURLs: stock.MonitorURLs(), Logger: testLogger("external")}
}

func connectTo(t *testing.T, config ExternalConfig) *External {
	t.Helper()
	x, err := Connect(t.Context(), config)
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, x.Close()) })
	return x
}

func wantUnfit(t *testing.T, config ExternalConfig, why string) protocol.Error {
	t.Helper()
	_, err := Connect(t.Context(), config)
	refusal := want.Code(t, err, protocol.CodeCannotEnforce)
	want.Contains(t, refusal.Message, why)
	return refusal
}

func TestAStockClusterKeepsTheLogThroughTheLossOfAServer(t *testing.T) {
	t.Parallel()
	stock, ctx := testenv.StartNATS(t, 3, testenv.NATSOptions{}), t.Context()
	x := connectTo(t, configFor(stock))
	_, err := x.Last(ctx)
	want.Equal(t, errors.Is(err, ErrNoStream), true)
	want.NoError(t, x.Create(ctx))
	_, err = Copy(ctx, storeWith(t, 50), x)
	want.NoError(t, err)
	wanted, _, err := x.Replicas(ctx)
	want.NoError(t, err)
	want.Equal(t, wanted, 3)
	records, err := x.readFromLeader(ctx, 50)
	want.NoError(t, err)
	want.Equal(t, records, []engine.Record{{Number: 50, Stored: commitNumbered(50)}})

	partly := configFor(stock)
	partly.MonitorURLs = partly.MonitorURLs[:2]
	wantUnfit(t, partly, "cannot tell whether NATS server nats2 syncs")

	eventually(t, "all replicas", func() error {
		if _, current, err := x.Replicas(ctx); current != 3 {
			return fmt.Errorf("%d are current: %w", current, err)
		}
		return nil
	})
	for _, s := range stock {
		if s.Name == x.conn.ConnectedServerName() {
			s.Kill()
			break
		}
	}
	fill(t, x, 51, 55)
	wantLog(t, x, 55)
	want.NoError(t, x.Check(55))
	eventually(t, "a start with one server down", func() error {
		again, err := Connect(ctx, configFor(stock))
		if err != nil {
			return err
		}
		return again.Close()
	})
}

func TestAServerThatGoesAwayDuringTheCheckDoesNotStopAStart(t *testing.T) {
	t.Parallel()
	stock := testenv.StartNATS(t, 3, testenv.NATSOptions{})
	config := configFor(stock)
	x := connectTo(t, config)
	want.NoError(t, x.Create(t.Context()))
	var leaving int
	eventually(t, "all replicas", func() error {
		info, err := x.info(t.Context())
		if err != nil || !keepsUp(info.Cluster.Replicas[0]) || !keepsUp(info.Cluster.Replicas[1]) {
			return errors.Join(errors.New("not yet"), err)
		}
		leaving = slices.IndexFunc(stock, func(s *testenv.NATSServer) bool { return s.Name == info.Cluster.Replicas[0].Name })
		return nil
	})
	kill := sync.OnceFunc(stock[leaving].Kill)
	defer kill()
	dying := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		kill()
		<-r.Context().Done()
	}))
	defer dying.Close()
	config.MonitorURLs[leaving] = dying.URL
	connectTo(t, config)
}

func TestAStockClusterAnswersFromAnotherReplicaAfterAFlippedBit(t *testing.T) {
	t.Parallel()
	stock, ctx := testenv.StartNATS(t, 3, testenv.NATSOptions{}), t.Context()
	x := connectTo(t, configFor(stock))
	want.NoError(t, x.Create(ctx))
	fill(t, x, 1, 20)
	for _, s := range stock[:2] {
		path := filepath.Join(s.Dir, "jetstream", "$G", "streams", StreamName, "msgs", "1.blk")
		eventually(t, "the commits on disk", func() error {
			if data, _ := os.ReadFile(path); !bytes.Contains(data, commitNumbered(20)) {
				return os.ErrNotExist
			}
			return nil
		})
		flip(t, path, 10)
	}
	eventually(t, "an answer without commit 10", func() error {
		// A read through the last commit makes the server drop the file from its memory.
		if records, err := readDirect(ctx, x.conn, directGet, 1, 20); len(records) != 19 {
			return fmt.Errorf("%d commits: %w", len(records), err)
		}
		return nil
	})
	for range 10 {
		wantLog(t, x, 20)
	}
}

func TestAServerThatCouldLoseACommitIsRefused(t *testing.T) {
	t.Parallel()
	wantUnfit(t, configFor(testenv.StartNATS(t, 1, testenv.NATSOptions{NoJetStream: true})), "has no JetStream")
	wantUnfit(t, configFor(testenv.StartNATS(t, 1, testenv.NATSOptions{Config: "max_payload: 512KB"})), "a commit needs")

	config := configFor(testenv.StartNATS(t, 2, testenv.NATSOptions{Unsynced: 1}))
	refusal := wantUnfit(t, config, "nats1 does not sync every write")
	want.Contains(t, refusal.Remedy, "--nats-monitor")
	want.Contains(t, refusal.Remedy, "--assume-fsync")
	config.MonitorURLs = []string{testenv.FreeAddress(t)}
	want.Contains(t, wantUnfit(t, config, "no monitoring endpoint answers").Remedy, "--nats-monitor")

	config.MonitorURLs, config.AssumeFsync = nil, true
	x := connectTo(t, config)
	want.NoError(t, x.Create(t.Context()))
	wanted, _, err := x.Replicas(t.Context())
	want.NoError(t, err)
	want.Equal(t, wanted, 2)
	want.Equal(t, defaultEndpoints(x.addresses())[0].String(), "http://127.0.0.1:8222")
}

func TestAStreamThatCouldLoseACommitIsRefused(t *testing.T) {
	t.Parallel()
	config, ctx := configFor(testenv.StartNATS(t, 1, testenv.NATSOptions{})), t.Context()
	x := connectTo(t, config)
	want.NoError(t, x.Create(ctx))
	fill(t, x, 1, 2)
	wantLog(t, x, 2)
	sound, err := x.info(ctx)
	want.NoError(t, err)
	for why, spoil := range map[string]func(*server.StreamConfig){
		"in memory":          func(c *server.StreamConfig) { c.Storage = server.MemoryStorage },
		"asynchronously":     func(c *server.StreamConfig) { c.PersistMode = server.AsyncPersistMode },
		"what was consumed":  func(c *server.StreamConfig) { c.Retention = server.InterestPolicy },
		"maximum age":        func(c *server.StreamConfig) { c.MaxAge = time.Hour },
		"messages or bytes":  func(c *server.StreamConfig) { c.MaxMsgsPer = 10 },
		"message size":       func(c *server.StreamConfig) { c.MaxMsgSize = 1024 },
		"TTL":                func(c *server.StreamConfig) { c.AllowMsgTTL = true },
		"deletes":            func(c *server.StreamConfig) { c.DenyDelete = false },
		"discards old":       func(c *server.StreamConfig) { c.Discard = server.DiscardOld },
		"its subject is not": func(c *server.StreamConfig) { c.Subjects = []string{"berth.>"} },
	} {
		spoiled := sound.Config
		spoil(&spoiled)
		want.NoError(t, change(ctx, x.conn, aboutLog(server.JSApiStreamDeleteT), nil))
		want.NoError(t, change(ctx, x.conn, aboutLog(server.JSApiStreamCreateT), spoiled))
		wantUnfit(t, config, why)
	}
}

// serverCertificate writes a certificate for loopback that is its own root, and its key.
func serverCertificate(t *testing.T) (certificateFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	want.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	want.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	want.NoError(t, err)
	certificateFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	want.NoError(t, os.WriteFile(certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	want.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certificateFile, keyFile
}

func TestAPasswordAndTLSAreUsedAndThePasswordIsNeverShown(t *testing.T) {
	t.Parallel()
	certificate, key := serverCertificate(t)
	stock := testenv.StartNATS(t, 1, testenv.NATSOptions{
		Config: fmt.Sprintf("authorization { user: berth, password: hunter2 }\ntls { cert_file: %q, key_file: %q }", certificate, key),
	})
	config, address := configFor(stock), stock[0].Address
	var logged lockedBuffer
	config.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	for url, code := range map[string]protocol.Code{
		"tls://berth:hunter2@" + address:   protocol.CodeUnavailable, // without the CA file
		"tls://berth:hunter2%@" + address:  protocol.CodeUsage,
		"tls://berth:1/hunter2@" + address: protocol.CodeUsage,
		"ftp://berth:hunter2@" + address:   protocol.CodeUsage,
	} {
		config.URL = url
		_, err := Connect(t.Context(), config)
		want.Code(t, err, code)
		fmt.Fprintln(&logged, err)
	}
	config.CAFile, config.URL = certificate, "tls://berth:hunter2x@"+address
	_, err := Connect(t.Context(), config)
	want.Contains(t, err.Error(), "Authorization Violation")
	fmt.Fprintln(&logged, err)

	config.URL = "tls://berth:hunter2@" + address
	x := connectTo(t, config)
	want.NoError(t, x.Create(t.Context()))
	fill(t, x, 1, 2)
	stock[0].Kill()
	stock[0].Start()
	fill(t, x, 3, 3)
	wantLog(t, x, 3)
	logged.Lock()
	defer logged.Unlock()
	want.Contains(t, logged.text.String(), "lost the connection")
	want.Equal(t, strings.Contains(logged.text.String(), "hunter2"), false)
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}
