// Package mcpapi offers boxes to models as MCP tools, over streamable HTTP.
//
// It keeps no session, so a restart or a new leader costs a client only the calls that were under way. Every tool acts as
// the token's actor, under the same rules as at any door. Since a model chooses the arguments, the door offers less than
// that actor may do: reach.go says which boxes, and with what.
package mcpapi

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/mcptoken"
)

const (
	// peerTimeout bounds each write of an answer.
	peerTimeout = time.Minute
	// headerSession only tells one client's request ids from another's. The server remembers none.
	headerSession = "Mcp-Session-Id"
	// maxEnvelope bounds the values around a tool's arguments, which the SDK decodes several times and keeps for the call.
	maxEnvelope = 1024
)

// Door serves protocol.RouteMCP and all below it.
type Door struct {
	service *service.Service
	logger  *slog.Logger
	sdk     http.Handler
	calls   calls
	editing sync.Map // a channel for each file that is being changed, closed when that is done
}

// New returns the door. It builds its tools at their first use.
func New(s *service.Service, version string, logger *slog.Logger) *Door {
	servers := map[scope]func() *mcp.Server{}
	for _, each := range []scope{manyBoxes, oneBox, boxToken} {
		servers[each] = sync.OnceValue(func() *mcp.Server { return newServer(each, version) })
	}
	return &Door{service: s, logger: logger, sdk: mcp.NewStreamableHTTPHandler(
		func(r *http.Request) *mcp.Server { return servers[agentOf(r.Context()).scope]() },
		// A page that rebinds a name has no token, and a proxy or the private socket may give any Host.
		&mcp.StreamableHTTPOptions{Stateless: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: protocol.MaxRequestSize},
	)}
}

// Before takes the door's requests, and leaves the others to next. On a private listener one without a token is the admin's.
func (d *Door) Before(next http.Handler, private bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != protocol.RouteMCP && !strings.HasPrefix(r.URL.Path, protocol.RouteMCP+"/") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		reply := &reply{ResponseWriter: w}
		if err := d.serve(reply, r, private); err != nil && !reply.begun {
			reply.refuse(d.coded(err))
		}
	})
}

func (d *Door) coded(err error) *protocol.Error {
	failure := service.Coded(err)
	if failure.Code == protocol.CodeInternal {
		d.logger.Error("an MCP request failed", "error", failure.Message)
	}
	return failure
}

// message is what the door needs to know of a request before the SDK has it.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		RequestID jsontext.Value `json:"requestId"`
		Arguments valueCount     `json:"arguments"`
	} `json:"params"`
}

// valueCount is how many values some JSON has.
type valueCount int

func (c *valueCount) UnmarshalJSON(encoded []byte) error {
	values, err := service.CountAll(encoded)
	*c = valueCount(values)
	return err
}

// checkEnvelope is given the number of values in the whole message.
func (m message) checkEnvelope(values int) error {
	if m.Method == "tools/call" {
		values -= int(m.Params.Arguments)
	}
	if values > maxEnvelope {
		return protocol.Errorf(protocol.CodeRequestTooLarge, "send less in _meta and the other parameters", "a message may hold %d values besides a tool's arguments", maxEnvelope)
	}
	return nil
}

func (d *Door) serve(w *reply, r *http.Request, private bool) error {
	if new(http.CrossOriginProtection).Check(r) != nil {
		return protocol.Errorf(protocol.CodeForbidden, "call it from a program, which sends no Origin", "a page of another origin may not use the MCP tools")
	}
	a, token, err := d.signIn(r, private)
	if err != nil {
		return err
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		w.fail(http.StatusMethodNotAllowed, jsonrpc.CodeInvalidRequest, "send each message in a POST: this server keeps no session, and sends nothing unasked", nil)
		return nil
	}
	if err := a.takeBoot(r.Header.Get(protocol.HeaderMCPBoot)); err != nil {
		return err
	}
	ctx, unbind := a.caller.Bind(engine.WithThrough(r.Context(), a.through))
	defer unbind()
	return d.service.Serve(ctx, a.caller, "mcp", service.Members, func(ctx context.Context) error {
		if a.scope != boxToken {
			return d.exchange(ctx, w, r, a)
		}
		return d.service.WhileValid(ctx, token, func(ctx context.Context) error { return d.exchange(ctx, w, r, a) })
	})
}

func (d *Door) signIn(r *http.Request, private bool) (a *agent, token mcptoken.Token, err error) {
	a = &agent{Door: d, scope: manyBoxes, through: "mcp"}
	if ref, named := strings.CutPrefix(r.URL.Path, protocol.RouteMCPBox); named && ref != "" {
		a.scope, a.box = oneBox, ref
	} else if r.URL.Path != protocol.RouteMCP {
		return nil, token, protocol.Errorf(protocol.CodeUnknownRoute, "use "+protocol.RouteMCP+" or "+protocol.RouteMCPBox+"BOX", "there is no %.100q", r.URL.Path)
	}
	switch secret := httpapi.BearerToken(r); {
	case r.Header.Get("Authorization") == "" && private:
		a.caller.Session = d.service.Owner()
	case strings.HasPrefix(secret, service.MCPTokenPrefix):
		token, a.caller.Session, err = d.service.SignInToBox(r.Context(), a.box, secret)
		a.scope, a.through = boxToken, "mcp/"+token.ID
	default:
		a.caller.Session, err = d.service.SignIn(r.Context(), secret)
	}
	return a, token, err
}

func (d *Door) exchange(ctx context.Context, w *reply, r *http.Request, a *agent) (err error) {
	if a.decoded, err = a.caller.AwaitRoom(ctx, r.ContentLength); err != nil {
		return err
	}
	defer a.decoded()
	keep := httpapi.CutWithSession(w.ResponseWriter, a.caller.Session)
	body, err := httpapi.ReadRequest(w.ResponseWriter, r, a.caller)
	keep()
	if err != nil {
		return err
	}
	values, err := service.CountAll(body)
	if err != nil {
		return err
	}
	var m message
	if err := json.Unmarshal(body, new(jsontext.Value)); err != nil {
		w.fail(http.StatusBadRequest, jsonrpc.CodeParseError, "the request is not JSON in UTF-8: "+strings.TrimPrefix(err.Error(), "jsontext: "), nil)
		return nil
	}
	err = json.Unmarshal(body, &m)
	if kind := m.ID.Kind(); kind == '"' || kind == '0' {
		w.id = m.ID
	}
	if err != nil {
		w.fail(http.StatusBadRequest, jsonrpc.CodeInvalidRequest, "send one JSON-RPC object whose params are an object, and no batch", nil)
		return nil
	} else if err := m.checkEnvelope(values); err != nil {
		return err
	}
	bearer, client := a.caller.ID+" "+a.through, r.Header.Get(headerSession)
	switch m.Method {
	case "initialize":
		w.Header().Set(headerSession, rand.Text())
	case "notifications/cancelled":
		d.calls.cancel(bearer, client, string(m.Params.RequestID))
	case "tools/call":
		var done func()
		if ctx, done, err = d.calls.begin(ctx, bearer, client, string(m.ID), len(body)); err != nil {
			return err
		}
		defer done()
	}
	a.ctx = ctx
	r = r.WithContext(context.WithValue(r.Context(), agentKey{}, a))
	r.Body = io.NopCloser(bytes.NewReader(body))
	d.sdk.ServeHTTP(w, r)
	return nil
}
