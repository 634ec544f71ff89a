package logstore

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

// FuzzBlock damages a block between its records, or in them. It wants every record that was spared, and none that was not written.
func FuzzBlock(f *testing.F) {
	b := block{stream: StreamName, index: 1}
	const subject, header = "berth.log.0", "NATS/1.0\r\nA: b\r\n\r\n"
	var whole []byte
	var ends []int
	for number := range uint64(3) {
		body := fmt.Appendf(nil, "%s%s\x00\x00\x00%scommit %d", subject, []byte{byte(len(header))}, header, number+1)
		record := binary.LittleEndian.AppendUint32(nil, uint32(recordHeaderSize+len(body)+recordHashSize)|hasHeadersBit)
		record = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(record, number+1), 0)
		record = append(binary.LittleEndian.AppendUint16(record, uint16(len(subject))), body...)
		_, sum := sumRecord(append(record, make([]byte, recordHashSize)...), b.checksum())
		whole = append(whole, binary.LittleEndian.AppendUint64(record, sum)...)
		ends = append(ends, len(whole))
	}
	f.Add(uint8(0), uint8(0), []byte{})
	f.Add(uint8(ends[0]), uint8(4), []byte{0xff, 0xff, 0xff, 0xff})
	f.Add(uint8(recordHeaderSize+len(subject)), uint8(1), []byte{0})
	f.Fuzz(func(t *testing.T, at, cut uint8, insert []byte) {
		from := min(int(at), len(whole))
		to := min(from+int(cut), len(whole))
		found := map[uint64]bool{}
		for _, record := range b.records(slices.Concat(whole[:from], insert, whole[to:])) {
			want.Equal(t, string(record.Stored), fmt.Sprint("commit ", record.Number))
			found[record.Number] = true
		}
		for i, end := range ends {
			if spared := end <= from || end-ends[0] >= to; spared && !found[uint64(i+1)] {
				t.Fatalf("record %d is intact, and was not found", i+1)
			}
		}
	})
}
