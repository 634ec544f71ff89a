package logstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// natsLogger passes on what the embedded server has to complain about.
type natsLogger struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
	// broken ends, with the server's words as its cause, once a write to the stream has failed. The server tells that to
	// its log alone: the writer gets no answer, and neither does any later one.
	broken     context.Context
	markBroken context.CancelCauseFunc
}

func newNATSLogger(logger *slog.Logger) *natsLogger {
	l := &natsLogger{logger: logger}
	l.broken, l.markBroken = context.WithCancelCause(context.Background())
	return l
}

func (l *natsLogger) Warnf(format string, args ...any) {
	if strings.HasPrefix(format, "TLS certificate chain and hostname of solicited routes") {
		return // keys are pinned instead
	}
	l.logger.Warn(fmt.Sprintf(format, args...), "from", "nats")
}

func (l *natsLogger) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if strings.Contains(message, "critical write error") {
		l.markBroken(errors.New(message))
	}
	l.logger.Error(message, "from", "nats")
}

// Fatalf is how the server says that it will not start. It must not end a program that embeds berth.
func (l *natsLogger) Fatalf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if strings.Contains(message, noClientAddress) {
		return
	}
	l.fatal.Store(&message)
	l.logger.Error(message, "from", "nats")
}

func (*natsLogger) Noticef(string, ...any) {}
func (*natsLogger) Debugf(string, ...any)  {}
func (*natsLogger) Tracef(string, ...any)  {}
