package natslink

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// Subjects and a version is the subject that takes an Opening.
	Subjects = "berth.plugin.open."
	// Up and the id of a link carries its frames to the server.
	Up = "berth.plugin.up."
	// Down and the id carries those from the server.
	Down = "berth.plugin.down."
	// version covers the opening, the frames and the calls. A server keeps serving each that a release has had.
	version = "v1"

	maxOpening, maxID = 4096, 64
	// vacateWait is long enough for a link to notice that its other end has gone.
	vacateWait = 2 * beat
	openLimit  = 15 * time.Second
)

// Opening asks for a link.
type Opening struct {
	Provider string `json:"provider"`
	// Instance is the same for all links of one copy of the plug-in.
	Instance string `json:"instance"`
	Link     string `json:"link"`
	// Release is that of berth which the plug-in was built with.
	Release string `json:"release,omitzero"`
}

// Dial opens a link, and chooses its id.
func Dial(ctx context.Context, nc *nats.Conn, opening Opening) (*Conn, error) {
	opening.Link = rand.Text()
	request, err := json.Marshal(opening)
	if err != nil {
		return nil, err
	}
	conn, err := listen(nc, Down+opening.Link, Up+opening.Link)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, openLimit)
	defer cancel()
	answer, err := nc.RequestWithContext(ctx, Subjects+version, request)
	if err == nil {
		if refusal, refused := errors.AsType[Refusal](reasonOf(answer.Data)); refused {
			err = refusal
		}
	}
	if err != nil {
		_ = conn.in.Unsubscribe()
		return nil, err
	}
	conn.start()
	return conn, nil
}

// Desk admits one copy of a plug-in for each provider. The zero value is ready.
type Desk struct {
	mu    sync.Mutex
	links map[string]admitted // by provider
}

type admitted struct {
	instance string
	conn     *Conn
}

// Take answers a request from someone who may register that provider. Unless it refuses, serve is to be called with a
// function that uses the link, and returns a reason if the plug-in is not to come again.
func (d *Desk) Take(ctx context.Context, nc *nats.Conn, request *nats.Msg, provider string) (serve func(use func(*Conn, Opening) *protocol.Error)) {
	opening, refusal := parse(request, provider)
	var conn *Conn
	if refusal == nil {
		var err error
		if conn, err = listen(nc, Up+opening.Link, Down+opening.Link); err != nil {
			return nil // as the connection has closed
		}
		if refusal = d.admit(ctx, opening, conn); refusal != nil {
			_ = conn.in.Unsubscribe()
		}
	}
	if refusal != nil {
		if ctx.Err() == nil {
			_ = nc.Publish(request.Reply, encode(refusal))
		}
		return nil
	}
	_ = nc.Publish(request.Reply, []byte("{}")) // or the link finds nobody
	conn.start()
	return func(use func(*Conn, Opening) *protocol.Error) { _ = conn.Leave(use(conn, opening)) }
}

func parse(request *nats.Msg, provider string) (opening Opening, _ *protocol.Error) {
	isID := func(id string) bool {
		return id != "" && len(id) <= maxID && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789") == ""
	}
	switch asked := strings.TrimPrefix(request.Subject, Subjects); {
	case asked != version:
		return opening, protocol.Errorf(protocol.CodeFormatTooNew, "upgrade the server", "the plug-in speaks %.20q, and this server %s", asked, version)
	case len(request.Data) > maxOpening || json.Unmarshal(request.Data, &opening) != nil || !isID(opening.Link) || !isID(opening.Instance):
		return opening, protocol.Errorf(protocol.CodeInvalidRequest, "see docs/plugins.md",
			"an opening is a JSON object of up to %d bytes, whose link and instance have 1 to %d letters or digits", maxOpening, maxID)
	case opening.Provider != provider:
		return opening, protocol.Errorf(protocol.CodeForbidden, "make one for it with `berth token create NAME --role provider --provider ID`",
			"the token is for provider %s, and the plug-in's is %.70q", provider, opening.Provider)
	}
	return opening, nil
}

// admit lets no other copy displace one that is there, since it might lack the boxes and say that they are gone.
func (d *Desk) admit(ctx context.Context, opening Opening, conn *Conn) *protocol.Error {
	patience := time.After(vacateWait)
	for {
		other := d.claim(opening, conn)
		if other == nil {
			return nil
		}
		select {
		case <-other.done:
			continue
		case <-patience:
		case <-ctx.Done():
		}
		return protocol.Errorf(protocol.CodeNameInUse, "stop that one first; one that was cut off is given up after 20 seconds",
			"another copy of the plug-in has registered provider %s", opening.Provider)
	}
}

// claim returns the link that is in the way, if any.
func (d *Desk) claim(opening Opening, conn *Conn) *Conn {
	d.mu.Lock()
	defer d.mu.Unlock()
	if earlier, has := d.links[opening.Provider]; has {
		if earlier.instance == opening.Instance {
			_ = earlier.conn.Close()
		}
		select {
		case <-earlier.conn.done:
		default:
			return earlier.conn
		}
	} else if d.links == nil {
		d.links = map[string]admitted{}
	}
	d.links[opening.Provider] = admitted{opening.Instance, conn}
	return nil
}
