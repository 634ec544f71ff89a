package vault

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Summarize returns what the log keeps of bytes that flowed beside it, with head as their captured copy.
//
// The bytes have flowed whatever happens here, so on a full disk it keeps less and says why, but the summary is valid.
func (v *Vault) Summarize(owner string, size int64, sum [sha256.Size]byte, head []byte) (events.StreamSummary, error) {
	summary := events.StreamSummary{Size: size}
	if size == 0 {
		return summary, nil
	}
	key, err := v.currentKey(owner, Output)
	if err != nil {
		return summary, err
	}
	summary.Digest = key.digest(sum[:])
	content := append(sum[:], head...)
	captured, blobErr := v.Seal(owner, Output, content)
	if blobErr != nil {
		if captured, err = v.Seal(owner, Output, content[:min(len(content), InlineLimit)]); err != nil {
			return summary, err
		}
	}
	summary.Captured = &captured
	return summary, blobErr
}

// Captured reads a summary's captured copy back. If it cannot, the Output still has the size, and says that it is cut.
func (v *Vault) Captured(summary events.StreamSummary) (protocol.Output, error) {
	output := protocol.Output{Size: summary.Size, Digest: summary.Digest, Truncated: summary.Size > 0}
	if summary.Captured == nil {
		return output, nil
	}
	content, err := v.Unseal(*summary.Captured)
	if err != nil {
		return output, err
	}
	output.SHA256, output.Data = hex.EncodeToString(content[:sha256.Size]), content[sha256.Size:]
	output.Truncated = int64(len(output.Data)) < summary.Size
	return output, nil
}
