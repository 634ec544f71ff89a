package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/reserve"
)

// reading calls read with a file, or for "-" with standard input.
func reading[T any](path string, read func(io.Reader) (T, error)) (value T, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return value, unusableFile("read", path, err)
		}
		defer file.Close()
	}
	value, err = read(file)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == file.Name() {
		err = unusableFile("read", path, err)
	}
	return value, err
}

// unusableFile gives a code to an error that has none.
func unusableFile(verb, path string, err error) error {
	if err == nil || protocol.CodeOf(err) != "" {
		return err
	}
	code, remedy := protocol.CodeFileRefused, "name a file that you may "+verb
	if errors.Is(err, fs.ErrNotExist) {
		code, remedy = protocol.CodeFileNotFound, "check the path"
	} else if reserve.IsNoSpace(err) {
		code, remedy = protocol.CodeDiskFull, "free some space, or write to another disk"
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return protocol.Errorf(code, remedy, "cannot %s %s: %v", verb, path, err)
}

// readCheckpoint returns nil for no path.
func readCheckpoint(path string) (*audit.Checkpoint, error) {
	if path == "" {
		return nil, nil
	}
	checkpoint, err := reading(path, audit.ReadCheckpoint)
	return checkpoint, inFile("--extends", path, err)
}

// readKey takes a key or the path of one, and returns nil for neither.
func readKey(given string) (*audit.Key, error) {
	if given == "" {
		return nil, nil
	}
	key, malformed := audit.ParseKey(given)
	if malformed == nil {
		return key, nil
	} else if _, err := os.Stat(given); err != nil {
		// Not quoted, as it may be a secret.
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, coded(malformed).Remedy, "--key is neither a file nor an audit key")
	}
	key, err := reading(given, audit.ReadKey)
	return key, inFile("--key", given, err)
}

func inFile(flag, path string, err error) error {
	if failure, ok := errors.AsType[*protocol.Error](err); ok && failure.Code == protocol.CodeInvalidRequest {
		failure.Message = fmt.Sprintf("%s %s: %s", flag, path, failure.Message)
	}
	return err
}

// untilInterrupted lets work that has temporary files end by itself on Ctrl-C.
func untilInterrupted(ctx context.Context) (_ context.Context, stop func()) {
	_, signals := watchInterrupts(ctx)
	return signals.first, signals.stop
}

func interrupted(ctx context.Context) error {
	signal, _ := errors.AsType[caught](context.Cause(ctx))
	return &exit{status: statusSignalBase + int(signal)}
}
