package e2bapi

import (
	"context"
	"encoding/binary"
	"io"
	"mime"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/internal/api/service"
)

const (
	unaryMedia  = "application/json"
	streamMedia = "application/connect+json"

	frameHeader = 5
	endOfStream = 2

	usualKeepalive = 50 * time.Second
	// lastFrameTimeout is how long a reader gets to take the end of a stream.
	lastFrameTimeout = 5 * time.Second
)

// unary makes a handler of an RPC with one reply.
func unary[Request, Reply any](call func(context.Context, visit, Request) (Reply, error)) daemonHandler {
	return func(w http.ResponseWriter, r *http.Request, v visit) error {
		var request Request
		if err := v.readMessage(w, r, unaryMedia, &request); err != nil {
			return err
		}
		ctx, cancel := v.bound(r.Context())
		defer cancel()
		reply, err := call(ctx, v, request)
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, reply)
	}
}

// stream makes a handler of an RPC with many replies. Once one has been sent, keepalive follows each long silence.
// Several goroutines may send until call returns.
func stream[Request any](keepalive any, call func(ctx context.Context, v visit, request Request, send func(any) error) error) daemonHandler {
	return func(w http.ResponseWriter, r *http.Request, v visit) error {
		var request Request
		if err := v.readMessage(w, r, streamMedia, &request); err != nil {
			return err
		}
		w.Header().Set("Content-Type", streamMedia)
		ctx, cancel := v.bound(r.Context())
		defer cancel()
		out := &frames{w: w, control: http.NewResponseController(w), keepalive: keepalive, silence: usualKeepalive}
		if seconds, err := strconv.ParseUint(r.Header.Get("Keepalive-Ping-Interval"), 10, 16); err == nil && seconds > 0 {
			out.silence = time.Duration(seconds) * time.Second
		}
		var cutter sync.WaitGroup
		cutter.Go(func() {
			<-ctx.Done()
			_ = out.control.SetWriteDeadline(time.Now().Add(lastFrameTimeout))
		})
		err := call(ctx, v, request, out.send)
		var end lastFrame
		if err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			f := failureOf(r, err)
			end.Error = &errorBody{f.code, f.message}
		}
		cancel()
		cutter.Wait()
		_ = out.write(endOfStream, end) // a caller that has left needs no answer
		return nil
	}
}

func (v visit) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if v.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, v.timeout)
}

func mediaOf(r *http.Request) string {
	media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return media
}

func (v visit) readMessage(w http.ResponseWriter, r *http.Request, media string, into any) error {
	if mediaOf(r) != media {
		return connectError("unimplemented", "only the JSON codec is offered: send %s", media)
	}
	return receive(w, r, v.caller, func(body []byte) error { return decodeMessage(body, media, into) })
}

func decodeMessage(body []byte, media string, into any) error {
	if media == streamMedia {
		if len(body) < frameHeader || body[0] != 0 || int(binary.BigEndian.Uint32(body[1:])) != len(body)-frameHeader {
			return connectError("invalid_argument", "the request must be one frame, without compression")
		}
		body = body[frameHeader:]
	}
	// Protobuf's JSON also allows a field's name with underscores.
	return decode(body, into, json.MatchCaseInsensitiveNames(true))
}

type lastFrame struct {
	Error *errorBody `json:"error,omitzero"`
}

func writeFrame(w io.Writer, flags byte, message any) error {
	body, err := service.Encode(message)
	if err == nil {
		_, err = w.Write(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(body))))
	}
	if err == nil {
		_, err = w.Write(body)
	}
	return err
}

// frames writes the replies of one stream.
type frames struct {
	w         http.ResponseWriter
	control   *http.ResponseController
	keepalive any
	silence   time.Duration

	mu    sync.Mutex
	timer *time.Timer
	ended bool
}

func (f *frames) send(message any) error { return f.write(0, message) }

func (f *frames) write(flags byte, message any) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return context.Canceled
	}
	if f.timer == nil {
		f.timer = time.AfterFunc(f.silence, func() { _ = f.send(f.keepalive) }) // the next reply meets the same error
	}
	if f.ended = flags == endOfStream; f.ended {
		f.timer.Stop()
	} else {
		f.timer.Reset(f.silence)
	}
	if err := writeFrame(f.w, flags, message); err != nil || f.ended { // whose frame leaves with the end of the answer
		return err
	}
	return f.control.Flush()
}
