package logstore

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/want"
)

func BenchmarkAppend(b *testing.B) {
	for _, kind := range []string{"alone", "leader", "follower"} {
		for _, size := range []int{300, 60 << 10} {
			b.Run(fmt.Sprintf("%s/%dB", kind, size), func(b *testing.B) {
				var log engine.Log
				if kind == "alone" {
					store, err := Open(b.Context(), Config{Dir: b.TempDir(), OnDiskFull: func() {}, Logger: testLogger(kind)})
					want.NoError(b, err)
					defer store.Close()
					log = store
				} else {
					f := newFleet(b)
					want.NoError(b, f.replicas[0].Attract(b.Context()))
					log = map[string]*Replica{"leader": f.replicas[0], "follower": f.replicas[1]}[kind]
				}
				var commit []byte
				for len(commit) < size {
					commit = fmt.Appendf(commit, `{"type":"berth.box.attached","subject":"box/%s","data":{"client":"someone"}},`, rand.Text())
				}
				for n := uint64(1); b.Loop(); n++ {
					want.NoError(b, log.Append(b.Context(), n, commit))
				}
			})
		}
	}
}
