package gateway

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
)

const (
	// maxOpening and maxPieces bound a TLS hello or the head of a request, and the work of reading it again as it grows.
	maxOpening = 64 << 10
	maxPieces  = 256
	// openingLimit is how long one of those may take once it has begun.
	openingLimit = 30 * time.Second
)

var errDenied = errors.New("the connection was denied")

// opening is a box's connection, which gives only bytes that do not ask for another host than the one dialed.
type opening struct {
	net.Conn
	host string
	deny func(claimed string, reason events.EgressReason)

	seen   []byte
	given  int // of seen
	pieces int
	how    reading
	err    error // what follows seen
}

// await reads until it is plain what the connection is, or the box has said nothing telling for that long.
func (o *opening) await(patience time.Duration) error {
	defer o.SetReadDeadline(time.Time{}) //nolint:errcheck // on a closed connection the next read fails anyway
	began := time.Now()
	for o.how != complete && o.err == nil {
		if o.how == incomplete {
			patience = openingLimit
		}
		_ = o.SetReadDeadline(began.Add(patience))
		if o.readMore(); o.how == unsure && errors.Is(o.err, os.ErrDeadlineExceeded) {
			o.err = nil
			break
		}
	}
	if errors.Is(o.err, io.EOF) {
		return nil
	}
	return o.err
}

func (o *opening) readMore() {
	o.seen = slices.Grow(o.seen, 2048)
	n, err := o.Conn.Read(o.seen[len(o.seen):min(cap(o.seen), maxOpening)])
	o.seen, o.err, o.pieces = o.seen[:len(o.seen)+n], err, o.pieces+1
	var claimed string
	claimed, o.how = claim(o.seen)
	exhausted := len(o.seen) == maxOpening || o.pieces == maxPieces
	switch {
	case o.how == complete && claimed != "" && claimed != o.host:
		o.refuse(inert(claimed), events.EgressMismatch)
	case o.how == unreadable || o.how == incomplete && (exhausted || err != nil):
		o.refuse(o.host, events.EgressMalformed)
	case o.how == unsure && exhausted:
		o.how = complete // a line this long that does not begin like a request
	}
}

func (o *opening) refuse(claimed string, reason events.EgressReason) {
	o.seen, o.given, o.how, o.err = nil, 0, unreadable, errDenied
	o.deny(claimed, reason)
}

// Read goes on checking a connection that await has given up on, as when the server speaks first.
func (o *opening) Read(p []byte) (int, error) {
	for {
		switch {
		case o.given < len(o.seen) && o.how != incomplete:
			n := copy(p, o.seen[o.given:])
			o.given += n
			return n, nil
		case o.err != nil:
			err := o.err
			if errors.Is(err, os.ErrDeadlineExceeded) {
				o.err = nil // the reader's own, which it may lift
			}
			return 0, err
		case o.how == complete:
			o.seen, o.given = nil, 0
			return o.Conn.Read(p)
		}
		o.readMore()
	}
}

// isPast reports whether the rest can be read from the connection itself.
func (o *opening) isPast() bool { return o.how == complete && o.given == len(o.seen) && o.err == nil }

// CloseWrite tells the box that the host has no more to say.
func (o *opening) CloseWrite() error { return closeWrite(o.Conn) }
