package vault

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func open(t *testing.T, dir string, day int) *Vault {
	v, err := Open(filepath.Join(dir, "keys"), filepath.Join(dir, "blobs"), func() time.Time { return time.Date(2030, 1, day, 12, 0, 0, 0, time.UTC) })
	want.NoError(t, err)
	return v
}

func seal(t *testing.T, v *Vault, owner string, class Class, content []byte) events.Sealed {
	sealed, err := v.Seal(owner, class, content)
	want.NoError(t, err)
	return sealed
}

func TestContentIsReadableUntilItsKeyIsGone(t *testing.T) {
	for _, size := range []int{InlineLimit, InlineLimit + 8, 2*segmentSize + 8} {
		dir, content := t.TempDir(), bytes.Repeat([]byte("private!"), size/8)
		sealed := seal(t, open(t, dir, 1), "ana", Commands, content)
		stored := sealed.Data
		if size > InlineLimit {
			stored, _ = os.ReadFile(filepath.Join(dir, "blobs", sealed.Key, sealed.Blob))
		}
		want.Equal(t, len(stored) > size && !bytes.Contains(stored, []byte("private!")), true)
		back, err := open(t, dir, 9).Unseal(sealed)
		want.NoError(t, err)
		want.Equal(t, back, content)

		want.NoError(t, os.Remove(filepath.Join(dir, "keys", sealed.Key)))
		v := open(t, dir, 1)
		want.Equal(t, seal(t, v, "ana", Commands, content).Key == sealed.Key, false)
		_, err = v.Unseal(sealed)
		want.Code(t, err, protocol.CodeContentErased)
	}
}

func TestKeysAreByOwnerClassAndDay(t *testing.T) {
	dir, keys := t.TempDir(), map[string]bool{}
	for _, day := range []int{1, 2, 1} {
		for _, owner := range []string{"ana", "../bo"} {
			for _, class := range []Class{Commands, Output} {
				keys[seal(t, open(t, dir, day), owner, class, nil).Key] = true
			}
		}
	}
	want.Equal(t, len(keys), 8)
}

func TestChangedCiphertextAndStrayNamesAreRefused(t *testing.T) {
	v := open(t, t.TempDir(), 1)
	sealed := seal(t, v, "ana", Commands, []byte("ls"))
	sealed.Data[len(sealed.Data)/2] ^= 1
	_, err := v.Unseal(sealed)
	want.Code(t, err, protocol.CodeContentErased)
	for _, stray := range []events.Sealed{{Key: "../keys/" + sealed.Key}, {Key: sealed.Key, Blob: "../../keys/" + sealed.Key}} {
		_, err = v.Unseal(stray)
		want.Contains(t, err.Error(), "is not the name of")
	}
}

func TestADigestStillMatchesAfterMidnight(t *testing.T) {
	dir := t.TempDir()
	before, err := open(t, dir, 1).Digests("ana", Commands, []byte("ls"))
	want.NoError(t, err)
	after, err := open(t, dir, 2).Digests("ana", Commands, []byte("ls"))
	want.NoError(t, err)
	want.Equal(t, after[1:], before)
	want.Equal(t, after[0] == before[0], false)
}

func TestOutputIsCutAndSaysSoWhenNoBlobCanBeWritten(t *testing.T) {
	dir, output := t.TempDir(), make([]byte, 4*InlineLimit)
	v, sum := open(t, dir, 1), sha256.Sum256(output)
	want.NoError(t, os.Remove(filepath.Join(dir, "blobs")))
	want.NoError(t, os.WriteFile(filepath.Join(dir, "blobs"), nil, 0o600))
	summary, err := v.Summarize("ana", int64(len(output)), sum, output)
	want.Equal(t, err != nil, true)
	captured, err := v.Captured(summary)
	want.NoError(t, err)
	want.Equal(t, captured, protocol.Output{Size: int64(len(output)), Digest: summary.Digest, SHA256: hex.EncodeToString(sum[:]), Data: output[:InlineLimit-len(sum)], Truncated: true})
}
