// Package testfuzz holds what fuzz tests share: the checks that every parser owes, and archives that get past tar's checksums.
package testfuzz

import (
	"encoding/binary"
	"errors"
	"runtime/metrics"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// An input may cost this many bytes in all, garbage included. So a length that it only claims is never allocated.
	allocationFloor, allocationPerByte = 32 << 20, 16 << 10
	maxMessage                         = 4 << 10
)

// Frugal fails the test at its end if it has allocated far more than an input of that size can account for.
func Frugal(t *testing.T, inputSize int) {
	before := allocated()
	t.Cleanup(func() {
		if spent := allocated() - before; spent > uint64(allocationFloor+allocationPerByte*inputSize) {
			t.Errorf("an input of %d bytes has cost %d MiB", inputSize, spent>>20)
		}
	})
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// Refused reports whether there is an error, and wants that to have a code, a short message and a remedy.
func Refused(t *testing.T, err error) bool {
	t.Helper()
	if err == nil {
		return false
	}
	refusal, coded := errors.AsType[*protocol.Error](err)
	if !coded || refusal.Code == protocol.CodeInternal || refusal.Message == "" || len(refusal.Message) > maxMessage || refusal.Remedy == "" {
		t.Fatalf("this is no clear refusal: %.500v", err)
	}
	return true
}

// AsWindowsSaves returns text in UTF-16, with a byte order mark and CRLF.
func AsWindowsSaves(text string) (file []byte) {
	text = strings.NewReplacer("\r\n", "\r\n", "\r", "\r\n", "\n", "\r\n").Replace(strings.TrimLeft(text, "\ufeff"))
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		file = binary.LittleEndian.AppendUint16(file, unit)
	}
	return file
}
