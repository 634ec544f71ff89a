package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ownparts"
	"github.com/berthworks/berth/internal/want"
)

type roundTrip func(*http.Request) (*http.Response, error)

func (r roundTrip) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func refusal(status int, code protocol.Code) *http.Response {
	body := `{"error":{"code":"` + string(code) + `","message":"no","remedy":"wait"}}`
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}
}

func TestAnOutageIsRiddenOutForAMinute(t *testing.T) {
	gone := func(*http.Request) (*http.Response, error) { return nil, dialError{errors.New("refused")} }
	leaderless := func(*http.Request) (*http.Response, error) {
		return refusal(http.StatusServiceUnavailable, protocol.CodeUnavailable), nil
	}
	mute := func(r *http.Request) (*http.Response, error) {
		<-r.Context().Done()
		time.Sleep(time.Millisecond) // as no real time-out is punctual
		return nil, r.Context().Err()
	}
	view := func(ctx context.Context, c *Client) error {
		_, err := c.View(ctx, protocol.Terminal{}, Viewer{Output: io.Discard})
		return err
	}
	restart := func(ctx context.Context, c *Client) error { return c.RestartTerminal(ctx, protocol.Terminal{}) }
	relay := func(ctx context.Context, c *Client) error {
		return ownparts.CallsOf(c).RelayMCP(ctx, ownparts.MCPOptions{}, []byte("{}"), nil)
	}
	for name, c := range map[string]struct {
		call   func(context.Context, *Client) error
		outage roundTrip
		latest time.Duration
		code   protocol.Code
	}{
		"MCP without a server":         {relay, gone, time.Minute, protocol.CodeServerUnreachable},
		"MCP without a leader":         {relay, leaderless, time.Minute, protocol.CodeUnavailable},
		"a terminal without a server":  {view, gone, time.Minute, protocol.CodeServerUnreachable},
		"a terminal without a leader":  {view, leaderless, time.Minute, protocol.CodeUnavailable},
		"a terminal without an answer": {view, mute, 76 * time.Second, protocol.CodeServerUnreachable}, // the first 15 show the outage
		"a restart without an answer":  {restart, mute, 76 * time.Second, protocol.CodeServerUnreachable},
	} {
		t.Run(name, func(t *testing.T) {
			// The last pause, of up to a second and a half, is left out if it would end too late.
			for lasts, code := range map[time.Duration]protocol.Code{58 * time.Second: protocol.CodeForbidden, c.latest + time.Millisecond: c.code} {
				synctest.Test(t, func(t *testing.T) {
					client, err := New(Options{URL: "http://127.0.0.1"})
					want.NoError(t, err)
					client.wasUp.Store(true)
					began := time.Now()
					client.http.Transport = roundTrip(func(r *http.Request) (*http.Response, error) {
						if time.Since(began) < lasts {
							return c.outage(r)
						}
						return refusal(http.StatusForbidden, protocol.CodeForbidden), nil // which only a server that is back can say
					})
					want.Code(t, c.call(t.Context(), client), code)
				})
			}
		})
	}
}
