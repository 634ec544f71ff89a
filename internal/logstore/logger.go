package logstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
)

// natsLogger passes on what the embedded server has to complain about.
type natsLogger struct {
	logger *slog.Logger
	fatal  atomic.Pointer[string]
	// broken ends, with the server's words as its cause, once a write to the stream has failed. The server tells that to
	// its log alone: the writer gets no answer, and neither does any later one.
	broken     context.Context
	markBroken context.CancelCauseFunc
	// failedWrite holds the words for any write that failed, Raft's too. failedRead says that a leader could not read what a
	// follower needs.
	failedWrite atomic.Pointer[string]
	failedRead  atomic.Bool
	// cutOff holds the words with which the server cut a file of the stream off at a bad record.
	cutOff atomic.Pointer[string]
}

func newNATSLogger(logger *slog.Logger) *natsLogger {
	l := &natsLogger{logger: logger}
	l.broken, l.markBroken = context.WithCancelCause(context.Background())
	return l
}

func (l *natsLogger) Warnf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if strings.HasPrefix(message, "Error loading message for catchup") {
		l.failedRead.Store(true)
	} else if strings.HasPrefix(message, "Filestore ["+StreamName+"] indexCacheBuf corrupt record") {
		l.cutOff.Store(&message)
	}
	if !isRoutine(message) {
		l.logger.Warn(message, "from", "nats")
	}
}

// isRoutine picks out what a clustered server says when all is well, or says every second while a server is down.
func isRoutine(message string) bool {
	return slices.ContainsFunc([]string{
		noClientAddress, "address 65536", "TLS certificate chain and hostname of solicited routes", "Waiting for routing",
		"Metalayer blocking snapshot", "Error trying to connect to route",
		"read: connection reset by peer", "remote error: tls: bad certificate", // from a server that has not heard of this one yet
	}, func(part string) bool { return strings.Contains(message, part) })
}

func (l *natsLogger) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if strings.Contains(message, "critical write error") {
		l.markBroken(errors.New(message))
	}
	if strings.Contains(message, "ritical write error") {
		l.failedWrite.Store(&message)
	} else if strings.HasPrefix(message, "JetStream out of") {
		l.failedWrite.Store(new(syscall.ENOSPC.Error()))
	}
	if !isRoutine(message) {
		l.logger.Error(message, "from", "nats")
	}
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
