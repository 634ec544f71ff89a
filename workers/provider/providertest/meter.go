package providertest

import "github.com/berthworks/berth/workers/provider"

func measuring(t *trial) {
	meter, b := as[provider.Meter](t), t.newBox()
	_, err := meter.Measure(t.ctx, t.newRef())
	if t.wantErr("measure", err, provider.ErrNoBox); !t.provider.Abilities().MemoryLimit {
		return
	}
	const held = 24_000_000
	before, err := meter.Measure(t.ctx, b.ref)
	t.must(err)
	b.sh("head -c 24000000 /dev/zero > /dev/shm/held")
	after, err := meter.Measure(t.ctx, b.ref)
	t.must(err)
	if after.MemoryUsed < held || before.MemoryUsed >= held || after.CPUTimeNs <= before.CPUTimeNs ||
		after.CPUs < 1 || after.MemoryBytes < after.MemoryUsed || after.DiskBytes < after.DiskUsed {
		t.Errorf("it measured %+v, and %+v once the box had filled its memory", before, after)
	}
}
