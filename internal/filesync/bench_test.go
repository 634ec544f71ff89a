package filesync

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func manyFiles() content {
	files := content{}
	for i := range 10_000 {
		files[fmt.Sprintf("d%d/f%d", i%100, i)] = fmt.Sprintf("%-1024d", i)
	}
	return files
}

func BenchmarkFirstSync(b *testing.B) {
	source := place{b, b.TempDir()}
	source.write(manyFiles())
	for b.Loop() {
		p := newPair(b, func(cfg *Config) { cfg.Local = source.path })
		want.Equal(b, p.sync().Files, 10_000)
	}
}

func BenchmarkOneChange(b *testing.B) {
	p := synced(b, manyFiles())
	p.start()
	p.flush()
	for name, way := range map[string][2]place{"to the box": {p.device, p.box}, "to the device": {p.box, p.device}} {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				path, text := fmt.Sprintf("d%d/f%[1]d", i%100), fmt.Sprint(name, i, strings.Repeat(" ", 1000))
				way[0].write(content{path: text})
				p.await("the change", func() bool { return way[1].has(path, text) })
			}
		})
	}
}
