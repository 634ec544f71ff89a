package docker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// The versions of the Engine API, after "1.". Debian 12 has the first, and Docker 29 takes none before the second.
const oldestAPI, newestAPI = 41, 44

const (
	maxAnswer = 64 << 20
	pingLimit = 30 * time.Second
)

var errNoDaemon = errors.New("the Docker daemon cannot be reached")

// engine speaks the Engine API. Docker's own client would add a millisecond of initialisers to every start of berth.
type engine struct {
	client  *http.Client
	version atomic.Int64 // 0 until the daemon has said which it speaks
}

func newEngine(host string) *engine {
	return &engine{client: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute, DisableCompression: true,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				conn, err := dial(ctx, host)
				if failure, is := errors.AsType[*net.OpError](err); is {
					err = failure.Err // without the address, since the error may be stored for ever
				}
				if err != nil {
					return nil, fmt.Errorf("%w: %w", errNoDaemon, err)
				}
				return conn, nil
			},
		},
	}}
}

// refusal is an answer of the daemon's.
type refusal struct {
	status  int
	Message string
}

func (r *refusal) Error() string { return "Docker says: " + wire.Printable(r.Message) }

func hasStatus(err error, status int) bool {
	r, is := errors.AsType[*refusal](err)
	return is && r.status == status
}

func isMissing(err error) bool { return hasStatus(err, http.StatusNotFound) }

func unlessMissing(err error) error {
	if isMissing(err) {
		return nil
	}
	return err
}

func (e *engine) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingLimit)
	defer cancel()
	response, err := e.roundTrip(ctx, "GET /_ping", nil, nil)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	version, _ := strconv.Atoi(strings.TrimPrefix(response.Header.Get("Api-Version"), "1."))
	if version < oldestAPI {
		return fmt.Errorf("%w: what answers is not Docker 20.10 or later", errNoDaemon)
	}
	e.version.Store(int64(min(version, newestAPI)))
	return nil
}

// send takes a call such as "GET /info". A body that is no reader is sent as JSON.
func (e *engine) send(ctx context.Context, call string, body any, header http.Header) (*http.Response, error) {
	if e.version.Load() == 0 {
		if err := e.ping(ctx); err != nil {
			return nil, err
		}
	}
	return e.roundTrip(ctx, strings.Replace(call, " ", fmt.Sprintf(" /v1.%d", e.version.Load()), 1), body, header)
}

func (e *engine) roundTrip(ctx context.Context, call string, body any, header http.Header) (*http.Response, error) {
	content, isTar := body.(io.Reader)
	kind := "application/x-tar"
	if body != nil && !isTar {
		text, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content, kind = bytes.NewReader(text), "application/json"
	}
	method, path, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(ctx, method, "http://docker"+path, content)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	if body != nil {
		request.Header.Set("Content-Type", kind)
	}
	response, err := e.client.Do(request)
	if failure, is := errors.AsType[*url.Error](err); is {
		return nil, cmp.Or(ctx.Err(), failure.Err)
	} else if err != nil || response.StatusCode < http.StatusMultipleChoices || response.StatusCode == http.StatusNotModified {
		return response, err
	}
	defer response.Body.Close()
	r := &refusal{status: response.StatusCode, Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(r) // or the status is all
	return nil, r
}

// do decodes the answer into answer, unless that is nil.
func (e *engine) do(ctx context.Context, call string, body, answer any) error {
	response, err := e.send(ctx, call, body, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(text, answer)
}

// step is a line of a call that reports its progress.
type step struct {
	ID, Status, Stream, Error string
	ProgressDetail            struct{ Current, Total int64 }
}

// follow makes such a call. Its failure comes as its last step.
func (e *engine) follow(ctx context.Context, call string, body any, each func(step)) error {
	response, err := e.send(ctx, call, body, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for steps := json.NewDecoder(response.Body); ; {
		var s step
		if err := steps.Decode(&s); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return cmp.Or(ctx.Err(), err)
		} else if s.Error != "" {
			return &refusal{Message: s.Error}
		}
		each(s)
	}
}

// filter returns the query that narrows a list.
func filter(kind, value string) string {
	text, _ := json.Marshal(map[string][]string{kind: {value}}) // strings always encode
	return "filters=" + url.QueryEscape(string(text))
}

// pipe is a process's standard input and output. It outlasts the context with which it was opened.
type pipe struct {
	io.WriteCloser
	in       *bufio.Reader
	left     int64
	isOutput bool
}

func (e *engine) hijack(ctx context.Context, call string, body any) (*pipe, error) {
	response, err := e.send(ctx, call, body, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}})
	if err != nil {
		return nil, err
	}
	conn, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded {
		return nil, errors.Join(errors.New("something between berth and Docker does not pass streams on"), response.Body.Close())
	}
	return &pipe{WriteCloser: conn, in: bufio.NewReaderSize(conn, 32<<10)}, nil
}

// Read takes Docker's frames apart, and skips those of standard error.
func (p *pipe) Read(into []byte) (int, error) {
	for p.left == 0 || !p.isOutput {
		var head [8]byte
		if _, err := io.CopyN(io.Discard, p.in, p.left); err != nil {
			return 0, err
		}
		if _, err := io.ReadFull(p.in, head[:]); err != nil {
			return 0, err
		}
		p.isOutput, p.left = head[0] == 1, int64(binary.BigEndian.Uint32(head[4:]))
	}
	n, err := p.in.Read(into[:min(int64(len(into)), p.left)])
	p.left -= int64(n)
	return n, err
}
