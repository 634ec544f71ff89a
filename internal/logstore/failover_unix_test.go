//go:build unix

package logstore

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/want"
)

const childVariable = "BERTH_TEST_REPLICA"

type childConfig struct {
	Dir, Node, Listen string
	Routes            []string
	Certificate       [][]byte
	Key               ed25519.PrivateKey
}

// TestMain runs a replica instead of the tests in a process that a test means to freeze or kill.
func TestMain(m *testing.M) {
	var c childConfig
	if json.Unmarshal([]byte(os.Getenv(childVariable)), &c) != nil {
		// These tests mostly wait for Raft's timers, so more of them can run at once than there are cores.
		_ = flag.Set("test.parallel", "16")
		os.Exit(m.Run())
	}
	_, err := OpenReplica(context.Background(), ReplicaConfig{
		Dir: c.Dir, Cluster: "fleet", Node: c.Node, Listen: c.Listen, Routes: c.Routes, OnDiskFull: func() {}, Logger: testLogger(c.Node),
		TLS: &tls.Config{
			Certificates: []tls.Certificate{{Certificate: c.Certificate, PrivateKey: c.Key}}, InsecureSkipVerify: true,
			VerifyConnection: func(tls.ConnectionState) error { return nil },
		},
	})
	if err != nil {
		panic(err)
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func (f *fleet) moveToProcess(i int) *exec.Cmd {
	want.NoError(f.t, f.replicas[i].Close())
	c := f.configs[i]
	identity := c.TLS.Certificates[0]
	config, err := json.Marshal(childConfig{c.Dir, c.Node, c.Listen, c.Routes, identity.Certificate, identity.PrivateKey.(ed25519.PrivateKey)})
	want.NoError(f.t, err)
	child := exec.CommandContext(f.t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childVariable+"="+string(config)), os.Stderr
	_, err = child.StdinPipe()
	want.NoError(f.t, errors.Join(err, child.Start()))
	f.t.Cleanup(func() { _ = child.Wait() })
	return child
}

func TestTheLogOutlivesALeaderThatFallsSilentAndIsThenKilled(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	r, ctx := f.replicas[0], t.Context()
	child := f.moveToProcess(2)
	eventually(t, "the other process to lead", func() error {
		if r.standingOf(ctx, "s2").Leads {
			return nil
		}
		if r.standingOf(ctx, "s2").Term > 0 {
			_ = r.handTo(ctx, "s2")
		}
		return errNoQuorum
	})
	fill(t, r, 1, 10)

	// Its sockets stay open, and the tries at commit 11 wait in them.
	want.NoError(t, child.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(child.Process.Pid, &status, syscall.WUNTRACED, nil)
	want.NoError(t, err)
	frozen := time.Now()
	want.Equal(t, errors.Is(r.Append(ctx, 11, commitNumbered(11)), errNoQuorum), true)
	fill(t, r, 11, 11)
	t.Logf("changes resumed after %v", time.Since(frozen))
	fill(t, r, 12, 15)
	eventually(t, "the dead route to be dropped", func() error {
		if r.running.Load().NumRemotes() != 1 {
			return errors.New("it is still there")
		}
		return nil
	})
	f.awaitReplicasOf(0, 3, 2)

	// It wakes up thinking that it leads.
	want.NoError(t, child.Process.Signal(syscall.SIGCONT))
	for n := uint64(16); n <= 20; n++ {
		fill(t, r, n, n)
		wantLog(t, f.replicas[1], n)
	}
	f.awaitFiles(2, 20)
	attract(t, r)

	want.NoError(t, child.Process.Kill())
	_ = child.Wait()
	fill(t, r, 21, 25)
	f.open(2)
	f.awaitHealed(2, 25)
	want.Equal(t, f.wasSetAside(2), false)
}
