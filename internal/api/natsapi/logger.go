package natsapi

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"
)

// natsLogger passes on what the embedded server has to complain about.
type natsLogger struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
	full   rate.Sometimes
}

// Warnf drops what is said of a connection. That may quote its bytes, which no erasure would reach in a server's log, and
// would let strangers fill the disk.
func (l *natsLogger) Warnf(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); !strings.Contains(message, "cid:") {
		l.logger.Warn(message, "from", "the NATS door")
	} else if strings.HasSuffix(message, server.ErrTooManyConnections.Error()) {
		l.full.Do(func() { l.logger.Warn("the NATS door refuses clients, as it has all the connections that it may have") })
	}
}

func (l *natsLogger) Errorf(format string, args ...any) { l.Warnf(format, args...) }

// Fatalf is how the server says that it will not start.
func (l *natsLogger) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
}

func (l *natsLogger) refusal() error {
	if fatal := l.fatal.Load(); fatal != nil {
		return errors.New(*fatal)
	}
	return errors.New("NATS did not start")
}

func (*natsLogger) Noticef(string, ...any) {}
func (*natsLogger) Debugf(string, ...any)  {}
func (*natsLogger) Tracef(string, ...any)  {}
