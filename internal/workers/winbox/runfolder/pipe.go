package runfolder

import (
	"io"
	"strconv"
	"sync"
	"time"
)

const (
	// maxData is how many bytes a message carries, which leaves room for base64.
	maxData = 4 << 20
	// maxUnread is how many messages may wait for their reader.
	maxUnread = 16
	// Changes to a mapped folder are not reliably announced, so it is polled: the faster, the more lately it was used.
	minPoll, maxPoll = 500 * time.Microsecond, 50 * time.Millisecond
)

type message struct {
	Data []byte `json:"data"`
}

// pipe is one session's stream of bytes, both ways. One goroutine may read while another writes.
type pipe struct {
	session string
	in, out tray

	received int
	unread   []byte
	lastUse  time.Time     // as the reader knows it
	wrote    chan struct{} // tells the reader that an answer may come soon

	mu      sync.Mutex
	changed *sync.Cond
	unsent  []byte
	closed  chan struct{}
	// reading is held by a Read, and sending by the goroutine that sends, so that Close can wait for both.
	reading, sending sync.Mutex
}

func newPipe(session string, in, out tray) *pipe {
	p := &pipe{session: session, in: in, out: out, lastUse: time.Now(), wrote: make(chan struct{}, 1), closed: make(chan struct{})}
	p.changed = sync.NewCond(&p.mu)
	p.sending.Lock()
	go func() {
		defer p.sending.Unlock()
		defer p.end()
		p.sendAll()
	}()
	return p
}

func (p *pipe) id(number int) string { return p.session + "-" + strconv.Itoa(number) }

func pollAfter(quiet time.Duration) <-chan time.Time {
	return time.After(min(max(quiet/8, minPoll), maxPoll))
}

func (p *pipe) Read(into []byte) (int, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	for len(p.unread) == 0 {
		if p.isClosed() {
			return 0, io.ErrClosedPipe
		}
		if next := (message{}); p.in.read(p.id(p.received), &next) && len(next.Data) > 0 {
			if err := p.in.delete(p.id(p.received)); err != nil {
				return 0, err
			}
			p.received, p.unread, p.lastUse = p.received+1, next.Data, time.Now()
			break
		}
		select {
		case <-pollAfter(time.Since(p.lastUse)):
		case <-p.wrote:
			p.lastUse = time.Now()
		case <-p.closed:
		}
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// Write does not wait for a file to be made, so what is written meanwhile shares the next one.
func (p *pipe) Write(data []byte) (n int, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for n < len(data) {
		if p.isClosed() {
			return n, io.ErrClosedPipe
		}
		part := data[n:min(len(data), n+maxData-len(p.unsent))]
		if len(part) == 0 {
			p.changed.Wait()
			continue
		}
		p.unsent, n = append(p.unsent, part...), n+len(part)
		p.changed.Broadcast()
	}
	return n, nil
}

func (p *pipe) sendAll() {
	for number := 0; ; number++ {
		for since := time.Now(); number >= maxUnread && !p.isClosed() && p.out.has(p.id(number-maxUnread)); {
			<-pollAfter(time.Since(since))
		}
		data := p.takeUnsent()
		if p.isClosed() || p.out.write(p.id(number), message{data}) != nil {
			return
		}
		select {
		case p.wrote <- struct{}{}:
		default:
		}
	}
}

func (p *pipe) takeUnsent() (data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.unsent) == 0 && !p.isClosed() {
		p.changed.Wait()
	}
	data, p.unsent = p.unsent, nil
	p.changed.Broadcast()
	return data
}

func (p *pipe) isClosed() bool {
	select {
	case <-p.closed:
		return true
	default:
		return false
	}
}

func (p *pipe) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isClosed() {
		close(p.closed)
	}
	p.changed.Broadcast()
}

// Close returns once the pipe has no file open, since Windows deletes no folder before that.
func (p *pipe) Close() error {
	p.end()
	p.reading.Lock()
	defer p.reading.Unlock()
	p.sending.Lock()
	defer p.sending.Unlock()
	return nil
}
