package filesync

import (
	"bufio"
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync"

	"github.com/berthworks/berth/internal/crashpoint"
)

// Serve is the box's end of a sync. It answers one device until ctx ends or conn does, and closes conn.
func Serve(ctx context.Context, conn io.ReadWriteCloser) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	in := bufio.NewReaderSize(conn, frameBuffer)
	s := &server{out: newFrameWriter(conn), next: func() (*frame, error) { return readFrame(in) }}
	err := s.greet()
	if err == nil {
		err = s.serve(ctx, conn)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type server struct {
	*folder
	out  *frameWriter
	next frameSource
	told *tree // what the device knows of the folder
}

func (s *server) greet() error {
	hello, err := s.next.expect(frameHello)
	if err != nil {
		return err
	}
	version, root, pairing := hello.number(), hello.text(), hello.path()
	if !hello.require(filepath.IsAbs(root) && !strings.Contains(pairing, "/")) {
		return hello.err
	}
	s.folder, s.told = newFolder(root, pairing, newRules(false, nil, nil)), newTree()
	return s.out.send(frameHello, message(nil).number(min(version, protocolVersion)))
}

func (s *server) serve(ctx context.Context, conn io.Closer) error {
	defer s.startWatching()()
	ctx, cancel := context.WithCancel(ctx)
	var telling sync.WaitGroup
	defer func() {
		cancel()
		_ = conn.Close()
		telling.Wait()
	}()
	telling.Go(func() {
		for {
			select {
			case <-s.watcher.stirred:
				_ = s.out.send(frameStirred, nil) // the next answer fails too
			case <-ctx.Done():
				return
			}
		}
	})
	for {
		f, err := s.next()
		if err == nil {
			err = s.answer(ctx, f)
		}
		if err == nil {
			err = s.out.flush()
		}
		if err != nil {
			return err
		}
	}
}

func (s *server) answer(ctx context.Context, f *frame) error {
	switch f.kind {
	case frameRules:
		s.rules, s.rulesSeen, s.told = newRules(f.flag(), f.texts(), f.texts()), -1, newTree()
	case frameFolderRules:
		s.rules.set(f.text(), f.texts(), f.lists())
	case frameScan:
		s.tell(ctx, f.flag(), f.flag())
	case frameDescribe:
		return s.describe(ctx, f)
	case frameStep:
		return s.take(ctx, f)
	case frameWant, frameWanted:
		return s.give(ctx, f)
	default:
		return errMalformed
	}
	return f.err
}

func (s *server) tell(ctx context.Context, all, create bool) {
	var failure string
	if err := s.scan(ctx, all, create); err != nil {
		failure = causeOf(err)
	} else {
		edits("", s.told.root, s.tree.snapshot(), func(path string, to *entry) {
			s.out.put(frameEntry, message(nil).text(path).entry(to))
		})
		s.told = &tree{root: s.tree.root}
	}
	s.out.put(frameScanned, message(nil).text(s.identity).text(failure).text(s.polling).text(s.head()))
}

// eachOf handles a batch of frames of one kind, from f on, and returns the frame that ends it.
func (s *server) eachOf(f *frame, kind, end frameKind, handle func(*frame) error) (*frame, error) {
	for count := 0; f.kind != end; count++ {
		if f.kind != kind || count == maxBatchSteps {
			return nil, errMalformed
		}
		err := handle(f)
		if err = errors.Join(err, f.err); err == nil {
			f, err = s.next()
		}
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// describe, like all answers, reads the whole request first, or both ends could be waiting to write.
func (s *server) describe(ctx context.Context, f *frame) error {
	var steps []step
	if _, err := s.eachOf(f, frameDescribe, frameDescribed, func(f *frame) error {
		steps = append(steps, f.step())
		return nil
	}); err != nil {
		return err
	}
	v := s.visit(ctx)
	defer v.close()
	for _, wanted := range steps {
		s.out.put(frameSignature, message(nil).text(v.blockHashes(wanted)))
	}
	return nil
}

func (s *server) take(ctx context.Context, f *frame) error {
	work, err := s.stageAndPlace(ctx, f)
	for _, t := range work {
		if t.err == nil {
			s.told.set(t.path, t.to)
		}
		s.out.put(frameOutcome, message(nil).outcome(t.err))
	}
	return err
}

func (s *server) stageAndPlace(ctx context.Context, f *frame) (work []task, err error) {
	v := s.visit(ctx)
	defer v.close()
	if _, err := s.eachOf(f, frameStep, framePrepare, func(f *frame) error {
		t := task{step: f.step()}
		if !f.require(t.from != nil || t.to != nil) {
			return f.err
		}
		if isFile(t.to) {
			if err := v.receiveContent(s.next, &t); err != nil {
				return err
			}
		}
		work = append(work, t)
		return nil
	}); err != nil {
		return nil, err
	}
	v.flushStaged(work)
	crashpoint.Reach("sync-staged")
	if _, err := s.next.expect(frameCommit); err != nil {
		return nil, err
	}
	v.place(work)
	return work, nil
}

func (s *server) give(ctx context.Context, f *frame) error {
	var steps []step
	hashes := map[int]string{} // of the steps whose content is wanted
	last, err := s.eachOf(f, frameWant, frameWanted, func(f *frame) error {
		wanted := f.step()
		if f.flag() && f.require(isFile(wanted.to)) {
			hashes[len(steps)] = f.text()
		}
		steps = append(steps, wanted)
		return nil
	})
	if err != nil {
		return err
	}
	v := s.visit(ctx)
	defer v.close()
	for i, wanted := range steps {
		if base, send := hashes[i]; send {
			if err := v.sendContent(s.out, wanted, base); err != nil {
				return err
			}
		}
	}
	if err := s.out.flush(); err != nil {
		return err
	}
	if last.flag() {
		err = v.flushAll()
	} else {
		err = v.flush(steps, true)
	}
	return s.out.write(frameOutcome, message(nil).outcome(err))
}
