package natslink

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzFrames wants a link to take only the bytes that come next, and nothing after a frame that breaks its rules.
func FuzzFrames(f *testing.F) {
	frame := func(kind byte, offset, read uint64, payload string) []byte {
		return append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{kind}, offset), read), payload...)
	}
	f.Add(frame(frameData, 0, 0, "ab"), frame(frameData, 2, 0, "c"))
	f.Add(frame(frameData, 1, 0, "ab"), frame(frameData, 0, 0, "c"))
	f.Add(frame(frameData, 0, 1, ""), frame(frameEnd, 0, 0, `{"error":{}}`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		c := &Conn{done: make(chan struct{})}
		c.changed = sync.NewCond(&c.mu)
		taken, sound := "", true
		for _, data := range [][]byte{first, second} {
			c.receive(&nats.Msg{Data: data})
			payload, comesNext := bytes.CutPrefix(data, frame(frameData, uint64(len(taken)), 0, ""))
			if sound = sound && comesNext; sound {
				taken += string(payload)
			}
			want.Equal(t, []any{c.unread.String(), c.err == nil}, []any{taken, sound})
		}
	})
}

// FuzzOpening wants a link's name to be fit for a subject.
func FuzzOpening(f *testing.F) {
	for _, link := range []string{"aB1", "a.>", "", "\u212a", "\u0130"} {
		f.Add(fmt.Appendf(nil, `{"provider":"p","instance":"i","link":%q}`, link))
	}
	plain := regexp.MustCompile(`^[A-Za-z0-9]{1,64}$`)
	f.Fuzz(func(t *testing.T, data []byte) {
		opening, refusal := parse(&nats.Msg{Subject: Subjects + version, Data: data}, "p")
		if refusal != nil {
			testfuzz.Refused(t, refusal)
		} else if !plain.MatchString(opening.Link) || !plain.MatchString(opening.Instance) || opening.Provider != "p" {
			t.Fatalf("it takes %+v", opening)
		}
	})
}
