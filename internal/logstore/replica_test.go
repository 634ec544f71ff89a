package logstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func TestThreeReplicasKeepOneLogThroughHandOversAndRestarts(t *testing.T) {
	t.Parallel()
	f, ctx := &fleet{t: t}, t.Context()
	f.add(3)
	eventually(t, "the cluster", func() error {
		if _, err := f.replicas[0].Last(ctx); !errors.Is(err, ErrNoStream) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	want.NoError(t, f.replicas[0].Create(ctx))
	fill(t, f.replicas[0], 1, 5)
	want.NoError(t, f.replicas[1].Create(ctx))
	f.awaitReplicas(0, 3)
	for i, r := range f.replicas {
		n := uint64(6 + i)
		attract(t, r)
		want.Equal(t, r.Leads(), true)
		want.Equal(t, r.running.Load().Node(), peerID(r.config.Node))
		want.Equal(t, r.running.Load().Addr() == nil, true)
		want.Equal(t, r.running.Load().JetStreamConfig().SyncAlways, true)
		want.NoError(t, r.Append(ctx, n, commitNumbered(n)))
		// A follower learns of a commit only with the next heartbeat.
		wantLog(t, f.replicas[(i+1)%3], n)
		f.awaitReplicas(0, 3)
	}

	r := f.replicas[0]
	want.NoError(t, r.Append(ctx, 8, commitNumbered(8)))
	want.Contains(t, r.Append(ctx, 8, []byte("another")).Error(), "wrong last sequence")
	want.Contains(t, r.Append(ctx, 10, []byte("a gap")).Error(), "wrong last sequence")

	// One try is stored while the others are in flight, and all learn that the commit is there.
	outcomes := make([]error, 6)
	var rivals sync.WaitGroup
	for i := range outcomes {
		rivals.Go(func() { outcomes[i] = f.replicas[i%3].Append(ctx, 9, commitNumbered(9)) })
	}
	rivals.Wait()
	want.NoError(t, errors.Join(outcomes...))

	// One try is enough, and that would not outlast an election.
	want.NoError(t, f.replicas[2].Close())
	want.NoError(t, r.Append(ctx, 10, commitNumbered(10)))
	want.NoError(t, r.Arrange(ctx, []string{"s0", "s1", "s2"}))
	f.open(2)
	f.awaitFiles(2, 10)
	want.NoError(t, f.replicas[2].Check(10))
}

func TestTheLogGrowsToFiveReplicasAndReplacesAServer(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	r := f.replicas[0]
	fill(t, r, 1, 20)
	arrange := func(replicas int, servers ...string) {
		eventually(t, fmt.Sprint("a log on ", servers), func() error {
			if err := r.Arrange(t.Context(), servers); err != nil {
				return err
			}
			_, members, membersErr := r.members(t.Context())
			info, err := r.info(t.Context())
			if err = errors.Join(err, membersErr); err != nil {
				return err
			}
			if len(members) != len(servers) || len(holders(info)) != replicas || info.Config.Replicas != replicas || info.Cluster.Desired != nil {
				return fmt.Errorf("%d members, and replicas on %v", len(members), holders(info))
			}
			return nil
		})
		f.awaitReplicas(0, replicas)
	}

	want.NoError(t, f.replicas[1].Close())
	eventually(t, "the removal", func() error {
		err := r.Arrange(t.Context(), []string{"s0", "s2"})
		if _, members, _ := r.members(t.Context()); err == nil && len(members) != 2 {
			err = errors.New("it is still a member")
		}
		return err
	})
	f.awaitReplicasOf(0, 3, 2)
	want.Contains(t, r.Arrange(t.Context(), []string{"s0"}).Error(), "at least one more")
	fill(t, r, 21, 25)
	f.add(1)
	arrange(3, "s0", "s2", "s3")
	f.awaitFiles(3, 25)

	f.add(1)
	arrange(3, "s0", "s2", "s3", "s4")
	// The fourth server has no replica, and learns that at once.
	_, err := f.replicas[4].readFromPeer(t.Context(), "s4", 1, 1)
	want.Contains(t, err.Error(), "status 503")
	wantLog(t, f.replicas[4], 25)

	f.add(1)
	arrange(5, "s0", "s2", "s3", "s4", "s5")
	fill(t, r, 26, 30)
	f.awaitFiles(4, 30)
	f.awaitFiles(5, 30)

	// This one is removed while it runs and leads.
	attract(t, f.replicas[5])
	arrange(3, "s0", "s2", "s3", "s4")
	fill(t, r, 31, 35)
	wantLog(t, r, 35)
	for i := range f.replicas {
		want.Equal(t, f.wasSetAside(i), false)
	}
}

func TestAFolderServesOneKindOfLogAndOneServer(t *testing.T) {
	alone, path, block := threeCommits(t)
	f := &fleet{t: t}
	f.add(1)
	config := f.configs[0]
	config.Dir = t.TempDir()
	_, err := OpenReplica(t.Context(), config)
	want.Code(t, err, protocol.CodeListenFailed)
	want.NoError(t, f.replicas[0].Close())

	config.Dir = alone
	_, err = OpenReplica(t.Context(), config)
	want.Contains(t, want.Code(t, err, protocol.CodeHomeUnusable).Message, "single node")
	after, _ := os.ReadFile(path)
	want.Equal(t, after, block)
	want.Equal(t, isReplica(alone), false)

	_, err = openAt(t, f.configs[0].Dir, 0)
	want.Code(t, err, protocol.CodeHomeUnusable)
	config.Dir, config.Node = f.configs[0].Dir, "another"
	_, err = OpenReplica(t.Context(), config)
	want.Code(t, err, protocol.CodeHomeUnusable)
}

func TestRoutesAreForTrustedKeysAloneWhicheverSideDials(t *testing.T) {
	t.Parallel()
	f := &fleet{t: t}
	f.add(2)
	r := f.replicas[0]
	greets := func(certificates ...tls.Certificate) bool {
		dialer := tls.Dialer{Config: &tls.Config{Certificates: certificates, InsecureSkipVerify: true}}
		conn, err := dialer.DialContext(t.Context(), "tcp", r.config.Listen)
		if err != nil {
			return false
		}
		defer conn.Close()
		_, err = io.ReadFull(conn, make([]byte, len("INFO")))
		return err == nil
	}
	want.Equal(t, greets(), false)
	want.Equal(t, greets(newCertificate(t)), false)
	want.Equal(t, greets(f.identity().Certificates...), true)

	stranger, err := tls.Listen("tcp", testenv.FreeAddress(t), &tls.Config{Certificates: []tls.Certificate{newCertificate(t)}})
	want.NoError(t, err)
	want.NoError(t, r.SetRoutes(append(f.routes(), stranger.Addr().String())))
	conn, err := stranger.Accept()
	want.NoError(t, err)
	want.Contains(t, conn.(*tls.Conn).HandshakeContext(t.Context()).Error(), "bad certificate")
	want.NoError(t, errors.Join(conn.Close(), stranger.Close()))

	remotes := func(count int) {
		eventually(t, "routes", func() error {
			if got := r.running.Load().NumRemotes(); got != count {
				return fmt.Errorf("%d servers are connected", got)
			}
			return nil
		})
	}
	remotes(1)
	f.trusted.Delete(string(f.configs[1].TLS.Certificates[0].Certificate[0]))
	want.NoError(t, r.SetRoutes(f.routes()))
	remotes(0)
	want.Code(t, r.SetRoutes([]string{"no port"}), protocol.CodeInvalidRequest)

	_, err = newGate(&tls.Config{InsecureSkipVerify: true, ClientAuth: tls.RequireAndVerifyClientCert})
	want.Contains(t, err.Error(), "does not check peers")
}
