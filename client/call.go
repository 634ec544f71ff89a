package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/timespan"
)

const maxErrorBody = 64 << 10

func query[Answer any](ctx context.Context, c *Client, op string, request any) (Answer, error) {
	return call[Answer](ctx, c, op, "", request)
}

func command[Answer any](ctx context.Context, c *Client, op string, request any) (answer Answer, err error) {
	key, _ := ctx.Value(requestKey{}).(string)
	if key == "" {
		key = rand.Text()
	} else if !printableASCII(key) {
		return answer, protocol.Errorf(protocol.CodeInvalidRequest, "use a UUID, or another short plain text", "a request key may have only printable ASCII characters")
	}
	return call[Answer](ctx, c, op, key, request)
}

func call[Answer any](ctx context.Context, c *Client, op, key string, request any) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		// Replacing the bytes that are not UTF-8, as JSON encoders like to, would run another command than was asked for.
		return answer, protocol.Errorf(protocol.CodeInvalidRequest, "give text in UTF-8, and pass other bytes in a file or on standard input",
			"the request cannot be put in JSON: %v", err)
	}
	if len(body) > protocol.MaxRequestSize {
		return answer, protocol.Errorf(protocol.CodeRequestTooLarge, "send large content as a file, or on standard input",
			"the request has %d bytes, and may have %d", len(body), protocol.MaxRequestSize)
	}
	err = c.persist(ctx, func() error {
		response, err := c.send(ctx, http.MethodPost, "/v1/"+op, key, bytes.NewReader(body))
		if err != nil {
			return err
		}
		return c.readAnswer(response, &answer)
	})
	return answer, err
}

func (c *Client) readAnswer(response *http.Response, answer any) error {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, answer); err != nil {
		return c.notBerth(response)
	}
	return nil
}

// send makes one request, and returns the response if it is a success.
func (c *Client) send(ctx context.Context, method, path, key string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, body)
	if err != nil {
		return nil, err
	}
	request.Header = c.header()
	if method == http.MethodPost {
		request.Header.Set("Content-Type", "application/json")
	}
	if key != "" {
		request.Header.Set(protocol.HeaderRequestKey, key)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, c.failureIn(response)
	}
	return response, nil
}

func (c *Client) failureIn(response *http.Response) error {
	defer response.Body.Close()
	var failure protocol.ErrorBody
	if json.UnmarshalRead(io.LimitReader(response.Body, maxErrorBody), &failure) != nil || failure.Error == nil || failure.Error.Code == "" {
		return c.notBerth(response)
	}
	return failure.Error
}

func (c *Client) notBerth(response *http.Response) error {
	return protocol.Errorf(protocol.CodeServerUnreachable, "check BERTH_URL, and whether it needs https, against `berth server status` on the server's machine",
		"the answer from %s (HTTP status %d) is not one of berth's", c.base, response.StatusCode)
}

// healthyAfter is how long a try must have lasted for its failure to count as a new outage.
const healthyAfter = 15 * time.Second

// silenceError marks a try that has lasted only because nothing answered.
type silenceError struct{ error }

// persist calls try again after a broken connection or a passing refusal, until the client's patience runs out.
func (c *Client) persist(ctx context.Context, try func() error) error {
	policy := backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(c.options.Patience))
	for failures := 0; ; failures++ {
		began := time.Now()
		err := try()
		if err == nil {
			return nil
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, silent := errors.AsType[silenceError](err); failures == 0 || time.Since(began) > healthyAfter && !silent {
			policy.Reset()
		}
		wait := policy.NextBackOff()
		coded, refused := errors.AsType[*protocol.Error](err)
		_, down := errors.AsType[dialError](err)
		switch {
		case refused && !isPassing(coded), wait == backoff.Stop:
			return c.explain(err)
		case refused:
			wait = max(wait, time.Duration(coded.RetryAfterMs)*time.Millisecond)
		case down && c.options.OnDown != nil:
			if err := c.options.OnDown(ctx, c.wasUp.Load()); err != nil {
				return err
			}
			if failures == 0 {
				continue
			}
		case down && !c.wasUp.Load(), !down && !isBrokenConnection(err):
			return c.explain(err)
		}
		if !timespan.Pause(ctx, wait) {
			return ctx.Err()
		}
	}
}

func isPassing(refusal *protocol.Error) bool {
	return refusal.Code == protocol.CodeOverloaded || refusal.Code == protocol.CodeUnavailable || refusal.Code == protocol.CodeNodeSilent && refusal.RetryAfterMs > 0
}

// explain gives a code to a failure of the connection.
func (c *Client) explain(err error) error {
	down, neverLeft := errors.AsType[dialError](err)
	distrust, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case protocol.CodeOf(err) != "":
		return err
	case distrusted:
		return protocol.Errorf(protocol.CodeServerUnreachable, remedyFor(distrust), "the certificate of %s is not trusted: %v", c.base, distrust.Err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return protocol.Errorf(protocol.CodeServerUnreachable, "start it with --tls-cert and --tls-key, or use http:// on its own machine", "the server at %s has no TLS", c.base)
	case c.home == "":
		return protocol.Errorf(protocol.CodeServerUnreachable, "check BERTH_URL, and that the server is running", "cannot reach %s: %v", c.base, err)
	case neverLeft && errors.Is(down.error, fs.ErrPermission):
		return c.home.Unusable(down.error)
	case neverLeft:
		return protocol.Errorf(protocol.CodeServerNotRunning, "start one with `berth serve`; most commands start one by themselves", "no server is running in %s", c.home)
	}
	return protocol.Errorf(protocol.CodeServerUnreachable, "see server.log in that folder", "lost the server of %s: %v", c.home, err)
}

func remedyFor(distrust error) string {
	if _, otherName := errors.AsType[x509.HostnameError](distrust); otherName {
		return "put a name that the certificate has in BERTH_URL"
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](distrust); ok && invalid.Reason == x509.Expired {
		return "renew the server's certificate, or set this machine's clock"
	}
	return "set BERTH_CA to a PEM file with the certificate that signed the server's"
}

// isBrokenConnection tells a server that went away, and may come back, from one that speaks another protocol.
func isBrokenConnection(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	_, stream := errors.AsType[streamError](err)
	_, silent := errors.AsType[silenceError](err)
	return network || stream || silent || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		strings.Contains(err.Error(), "server closed idle connection") // net/http does not export this one
}

// dialSocket opens a WebSocket, or returns the server's refusal.
func (c *Client) dialSocket(ctx context.Context, path string, subprotocols ...string) (*websocket.Conn, error) {
	socket, response, err := websocket.Dial(ctx, c.base+path, &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header(), Subprotocols: subprotocols})
	if err != nil && response != nil && response.Body != nil {
		return nil, c.failureIn(response)
	}
	return socket, err
}
