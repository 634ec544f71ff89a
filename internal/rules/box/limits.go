package box

import (
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	day = 24 * time.Hour

	defaultLease = time.Hour
	minLease     = time.Second
	maxLease     = 30 * day
	defaultTTL   = day
	minTTL       = time.Second
	maxTTL       = 365 * day
	maxTimeout   = 365 * day

	// minIdle gives whoever woke a box the time to use it.
	minIdle = time.Second
	// minExtension keeps a holder who extends a short lifetime from filling the log.
	minExtension = time.Minute
	// keepFor is how long snapshots without a name are kept.
	keepFor   = 30 * day
	uploadTTL = time.Hour

	// StreamLease is how long the client of a streamed exec or of a transfer may stay away.
	StreamLease = 15 * time.Second

	maxNameLength    = 63
	maxHolderLength  = 128
	maxLabels        = 32
	maxLabelValue    = 256
	maxMetadata      = 128
	maxMetadataBytes = 8 << 10
	maxAttachments   = 64
	maxExecs         = 256
	maxTransfers     = 64
	maxSnapshots     = 8
	maxMounts        = 64
	maxFallbacks     = 8
	maxTypeLength    = 128

	minCPUs     = 0.1
	maxCPUs     = 1024
	minMemoryMB = 16
	maxMemoryMB = 16 << 20

	maxStrings     = 8192      // arguments, or variables
	maxStringBytes = 128 << 10 // Linux refuses one of this length
	maxTotalBytes  = 512 << 10
	maxInputBytes  = 1 << 20
	maxPathBytes   = 4095
	maxSignal      = 64
)

func invalid(field, remedy, format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidRequest, remedy, field+" "+format, args...)
}

func tooLarge(field, remedy, format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeRequestTooLarge, remedy, field+" "+format, args...)
}

func limitReached(box Box, what string, limit int) *protocol.Error {
	return protocol.Errorf(protocol.CodeLimitReached, "wait for one to end, or use another box", "box %s already has %d %s, the most allowed", box.label(), limit, what)
}
