package filesync

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"io/fs"

	"github.com/mutagen-io/mutagen/pkg/synchronization/rsync"
)

const (
	// deltaFrom is the size from which a file travels as its differences from the one that it replaces.
	deltaFrom     = 64 << 10
	maxBlocks     = 32768
	blockHashSize = 4 + sha1.Size
)

func (s step) wantsDelta() bool { return min(sizeOf(s.from), sizeOf(s.to)) >= deltaFrom }

// blocks says how the file that a step replaces is cut up. Both ends work that out, so neither can choose it.
func (s step) blocks() (size, count int64) {
	whole := sizeOf(s.from)
	size = max(int64(rsync.OptimalBlockSizeForBaseLength(uint64(whole))), (whole+maxBlocks-1)/maxBlocks)
	return size, (whole + size - 1) / size
}

// blockHashes describes the file that a step replaces. Without them, the new one is sent whole.
func (v *visit) blockHashes(s step) string {
	if !s.wantsDelta() {
		return ""
	}
	base, err := v.openFile(s.path, s.from)
	if err != nil {
		return ""
	}
	defer base.Close()
	size, _ := s.blocks()
	signature, err := rsync.NewEngine().Signature(section(v.ctx, base, 0, sizeOf(s.from)), uint64(size))
	if err != nil {
		return ""
	}
	var hashes []byte
	for _, h := range signature.Hashes {
		hashes = append(binary.BigEndian.AppendUint32(hashes, h.Weak), h.Strong...)
	}
	return string(hashes)
}

// fitting returns block hashes if they are those of a file like the one that the step replaces.
func (s step) fitting(hashes string) string {
	if _, count := s.blocks(); !s.wantsDelta() || int64(len(hashes)) != count*blockHashSize {
		return ""
	}
	return hashes
}

func (s step) signature(hashes string) *rsync.Signature {
	size, count := s.blocks()
	signature := &rsync.Signature{BlockSize: uint64(size), LastBlockSize: uint64(sizeOf(s.from) - (count-1)*size)}
	for rest := []byte(hashes); len(rest) > 0; rest = rest[blockHashSize:] {
		signature.Hashes = append(signature.Hashes, &rsync.BlockHash{Weak: binary.BigEndian.Uint32(rest), Strong: rest[4:blockHashSize]})
	}
	return signature
}

type dataWriter struct{ out *frameWriter }

func (w dataWriter) Write(p []byte) (int, error) { return len(p), w.out.write(frameData, p) }

// sendContent sends the file that a step makes, and returns the connection's failure. The receiver checks the digest.
// Only the size that was scanned is sent, so a file that keeps growing gets through.
func (v *visit) sendContent(out *frameWriter, s step, hashes string) error {
	source, err := v.openFile(s.path, s.to)
	if err == nil {
		content := section(v.ctx, source, 0, sizeOf(s.to))
		if s.fitting(hashes) == "" {
			_, err = io.CopyBuffer(dataWriter{out}, content, v.buffer)
		} else {
			err = rsync.NewEngine().Deltify(content, s.signature(hashes), 0, func(o *rsync.Operation) error {
				if len(o.Data) > 0 {
					return out.write(frameData, o.Data)
				}
				return out.write(frameBlocks, message(nil).number(o.Start).number(o.Count))
			})
		}
		_ = source.Close()
	}
	return out.write(frameOutcome, message(nil).outcome(err))
}

// assembly is a file that is being received. After a failure it takes the rest and drops it.
type assembly struct {
	file, base *file
	sum        hash.Hash
	err        error
}

func (a *assembly) Write(p []byte) (int, error) {
	if a.err == nil {
		a.sum.Write(p)
		_, a.err = a.file.Write(p)
	}
	return len(p), nil
}

// receiveContent stages the task's file or sets its err, and returns the connection's failure.
func (v *visit) receiveContent(next frameSource, t *task) error {
	a := &assembly{sum: sha256.New()}
	if t.staged.name, a.err = v.stagingName(); a.err == nil {
		a.file, a.err = v.createStaged(t)
	}
	created := a.err == nil
	broken := v.assemble(next, t.step, a)
	if t.err = a.err; t.err == nil && !hasDigest(t.to, sealDigest(a.sum, sizeOf(t.to))) {
		t.err = errChanged
	}
	if a.base != nil {
		_ = a.base.Close()
	}
	if created {
		var err error
		t.staged.stat, err = a.file.stat()
		if err = errors.Join(err, a.file.Close()); t.err == nil {
			t.err = err
		}
		if t.err != nil {
			_ = v.area.dir.unlink(t.staged.name) // on a full disk, the next file may fit
		}
	}
	return broken
}

func (v *visit) createStaged(t *task) (*file, error) {
	perm := fs.FileMode(0o666)
	if t.to.Executable {
		perm = 0o777
	}
	if t.from == nil {
		return v.area.dir.create(t.staged.name, perm)
	}
	d, name, err := v.reach(t.path, t.from)
	if err != nil {
		return nil, err
	}
	old, err := d.stat(name)
	if err != nil {
		return nil, err
	}
	if perm = old.mode.Perm(); !t.to.Executable {
		perm &^= 0o111
	} else if perm&0o100 == 0 {
		perm |= 0o100 | perm&0o044>>2
	}
	created, err := v.area.dir.create(t.staged.name, perm)
	if err == nil {
		created.resemble(old, perm)
	}
	return created, err
}

// assemble reads one file's frames. Each must bring it nearer to its announced size, so a sender cannot go on for ever.
func (v *visit) assemble(next frameSource, s step, a *assembly) error {
	for left := sizeOf(s.to); ; {
		f, err := next()
		if err != nil {
			return err
		}
		switch f.kind {
		case frameData:
			if left -= int64(len(f.rest)); left < 0 || len(f.rest) == 0 {
				return errMalformed
			}
			_, _ = a.Write(f.rest)
		case frameBlocks:
			size, blocks := s.blocks()
			first, count := f.number(), f.number()
			if !s.wantsDelta() || count == 0 || first >= uint64(blocks) || count > uint64(blocks)-first {
				return errMalformed
			}
			offset := int64(first) * size
			length := min(int64(count)*size, sizeOf(s.from)-offset)
			if left -= length; left < 0 {
				return errMalformed
			}
			v.copyBlocks(a, s, offset, length)
		case frameOutcome:
			if err := f.outcome(); a.err == nil && err != nil {
				a.err = sourceError{err}
			} else if a.err == nil && left > 0 {
				a.err = errChanged
			}
			return f.err
		default:
			return errMalformed
		}
	}
}

func (v *visit) copyBlocks(a *assembly, s step, offset, length int64) {
	if a.base == nil && a.err == nil {
		a.base, a.err = v.openFile(s.path, s.from)
	}
	if a.err != nil {
		return
	}
	if copied, err := io.CopyBuffer(a, section(v.ctx, a.base, offset, length), v.buffer); err != nil {
		a.err = err
	} else if copied < length {
		a.err = errChanged
	}
}

// sourceError is the sender's failure to read a file.
type sourceError struct{ error }

func (e sourceError) Error() string { return "its source cannot be read: " + e.error.Error() }
func (e sourceError) Unwrap() error { return e.error }
