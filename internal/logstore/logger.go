package logstore

import (
	"fmt"
	"log/slog"
	"sync/atomic"
)

// natsLogger passes on what the embedded server has to complain about.
type natsLogger struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
}

func (l *natsLogger) Warnf(format string, args ...any) {
	l.logger.Warn(fmt.Sprintf(format, args...), "from", "nats")
}

func (l *natsLogger) Errorf(format string, args ...any) {
	l.logger.Error(fmt.Sprintf(format, args...), "from", "nats")
}

// Fatalf is how the server says that it will not start. It must not end a program that embeds berth.
func (l *natsLogger) Fatalf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	l.fatal.Store(&message)
	l.logger.Error(message, "from", "nats")
}

func (*natsLogger) Noticef(string, ...any) {}
func (*natsLogger) Debugf(string, ...any)  {}
func (*natsLogger) Tracef(string, ...any)  {}
