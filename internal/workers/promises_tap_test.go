package workers

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/promise"
	"github.com/berthworks/berth/internal/want"
)

// tap keeps what one end of a link writes.
type tap struct {
	net.Conn
	mu      sync.Mutex
	written []byte
}

func (t *tap) Write(data []byte) (int, error) {
	t.mu.Lock()
	t.written = append(t.written, data...)
	t.mu.Unlock()
	return t.Conn.Write(data)
}

// streams undoes yamux, whose frames have a version, a type, flags, a stream and a length.
func (t *tap) streams() map[uint32][]byte {
	const headerSize, dataType = 12, 0
	t.mu.Lock()
	defer t.mu.Unlock()
	streams := map[uint32][]byte{}
	for rest := t.written; len(rest) >= headerSize; {
		kind, id, size := rest[1], binary.BigEndian.Uint32(rest[4:]), int(binary.BigEndian.Uint32(rest[8:]))
		if rest = rest[headerSize:]; kind == dataType {
			size = min(size, len(rest))
			streams[id], rest = append(streams[id], rest[:size]...), rest[size:]
		}
	}
	return streams
}

type tapped struct{ caller, server *tap }

func tappedLink() (_ tapped, caller, server *nodelink.Link) {
	a, b := net.Pipe()
	both := tapped{&tap{Conn: a}, &tap{Conn: b}}
	return both, nodelink.New(both.caller, false), nodelink.New(both.server, true)
}

// facts has a line for each value that has crossed, with its call, its direction and the number of its piece.
func (w tapped) facts(t *testing.T) promise.Facts {
	facts, answers := promise.Facts{}, w.server.streams()
	for id, asked := range w.caller.streams() {
		call := pieces(t, asked)[0].(map[string]any)["method"]
		for verb, sent := range map[string][]byte{"asks": asked, "answers": answers[id]} {
			for i, piece := range pieces(t, sent) {
				offerValues(facts, fmt.Sprint(call, " ", verb, " ", i+1), piece)
			}
		}
	}
	return facts
}

// pieces splits at the lengths that messages and chunks start with. It decodes a message, and gives a chunk as text.
func pieces(t *testing.T, sent []byte) (all []any) {
	for len(sent) > 0 {
		if len(sent) < 4 || int(binary.BigEndian.Uint32(sent)) > len(sent)-4 {
			t.Fatalf("%q does not start with its length", sent)
		}
		end := 4 + binary.BigEndian.Uint32(sent)
		var piece any = string(sent[4:end])
		if decoder := json.NewDecoder(bytes.NewReader(sent[4:end])); json.Valid(sent[4:end]) {
			decoder.UseNumber()
			want.NoError(t, decoder.Decode(&piece))
		}
		all, sent = append(all, piece), sent[end:]
	}
	return all
}

// offerValues leaves out what an end takes for granted when it is missing.
func offerValues(facts promise.Facts, place string, value any) {
	switch value := value.(type) {
	case map[string]any:
		if _, fails := value["failure"]; fails {
			value["failure"] = "any words"
		}
		for name, field := range value {
			if field != nil && field != false && field != "" && field != json.Number("0") {
				offerValues(facts, place+"."+name, field)
			}
		}
	case []any:
		for _, item := range value {
			offerValues(facts, place+"[]", item)
		}
	case string:
		facts.Offer("%s = %q", place, value)
	default:
		facts.Offer("%s = %v", place, value)
	}
}
