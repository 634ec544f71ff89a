package tasks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
)

// The server keeps no more. Holding to that here keeps one result from spoiling the request that carries others.
const maxOutputBytes, maxErrorRunes = 32 << 10, 1000

type handler func(ctx context.Context, input []byte) (output []byte, err error)

// Handle has the worker do the tasks with a name. It panics if that name has a handler already.
//
// Input and output pass through encoding/json. An error or a panic fails the attempt, and the step's retry says whether
// there is another. An input that does not decode, or an output that cannot be stored, fails the step for good.
//
// The handler's context ends when the server says that the task is no longer this worker's: its step was cancelled or timed
// out, or its lease ran out. What the handler returns after that is dropped.
func Handle[In, Out any](w *Worker, name string, do func(context.Context, In) (Out, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.handlers[name] != nil {
		panic(fmt.Sprintf("tasks: %q has a handler already", name))
	}
	w.handlers[name] = func(ctx context.Context, input []byte) ([]byte, error) {
		var in In
		if len(input) > 0 {
			if err := json.Unmarshal(input, &in); err != nil {
				return nil, Final(fmt.Errorf("the task's input does not fit its handler: %w", err))
			}
		}
		out, err := do(ctx, in)
		if err != nil {
			return nil, err
		}
		output, err := encodeOutput(out)
		if err != nil {
			return nil, Final(fmt.Errorf("the task's output cannot be stored: %w", err))
		}
		return output, nil
	}
}

func encodeOutput(out any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false) // which would count against the limit
	if err := encoder.Encode(out); err != nil {
		return nil, err
	}
	output := bytes.TrimSpace(buffer.Bytes())
	if len(output) > maxOutputBytes {
		return nil, fmt.Errorf("it takes more than %d KiB as JSON", maxOutputBytes>>10)
	} else if !jsontext.Value(output).IsValid() {
		return nil, errors.New("it repeats a key, or is not UTF-8")
	}
	return output, nil
}

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks an error that another attempt would not mend, so that the step fails whatever its retry says. The mark
// survives wrapping, and Final(nil) is nil.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

type currentKey struct{}

// Current returns the task that a handler's context belongs to, and the zero Task for any other. Its Key is the same for
// each attempt and each worker, and its Attempt counts from 1.
func Current(ctx context.Context) protocol.Task {
	task, _ := ctx.Value(currentKey{}).(protocol.Task)
	return task
}

// perform calls report once, however the handler ends.
func (h handler) perform(ctx context.Context, task protocol.Task, logger *slog.Logger, report func(protocol.TaskResult)) {
	result := protocol.TaskResult{Claim: task.Claim, Error: "the handler ended its goroutine"}
	defer func() {
		if cause := recover(); cause != nil {
			result.Error = storable(fmt.Sprint("the handler panicked: ", cause))
			logger.Error("a handler panicked", "task", task.Name, "key", task.Key, "panic", cause, "stack", string(debug.Stack()))
		}
		report(result)
	}()
	output, err := h(context.WithValue(ctx, currentKey{}, task), task.Input)
	if result.Output, result.Error = output, ""; err != nil {
		_, result.Final = errors.AsType[finalError](err)
		result.Error = storable(cmp.Or(err.Error(), "the handler failed without a message"))
	}
}

// storable shortens a message, and replaces its bytes that are not UTF-8.
func storable(message string) string {
	return string([]rune(fmt.Sprintf("%.*s", maxErrorRunes, message)))
}
