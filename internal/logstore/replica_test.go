package logstore

import (
	"errors"
	"fmt"
	"testing"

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
		want.NoError(t, r.Attract(ctx))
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

	// One try is enough, and that would not outlast an election.
	want.NoError(t, f.replicas[2].Close())
	want.NoError(t, r.Append(ctx, 9, commitNumbered(9)))
	want.NoError(t, r.Arrange(ctx, []string{"s0", "s1", "s2"}))
	f.open(2)
	f.awaitFiles(2, 9)
	want.NoError(t, f.replicas[2].Check(9))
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

	f.add(1)
	arrange(3, "s0", "s1", "s2", "s3")
	want.NoError(t, f.replicas[1].Close())
	arrange(3, "s0", "s2", "s3")
	fill(t, r, 21, 25)
	f.awaitFiles(3, 25)

	f.add(2)
	arrange(5, "s0", "s2", "s3", "s4", "s5")
	fill(t, r, 26, 30)
	f.awaitFiles(4, 30)
	f.awaitFiles(5, 30)

	// This one is removed while it runs and leads.
	want.NoError(t, f.replicas[5].Attract(t.Context()))
	arrange(3, "s0", "s2", "s3", "s4")
	fill(t, r, 31, 35)
	wantLog(t, r, 35)
}
