package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	// callLimit bounds a request that is no stream or upload. A create and a resume start a machine.
	callLimit = time.Minute
	maxAnswer = 8 << 20
	maxError  = 16 << 10
)

var errMalformed = errors.New("E2B gave a malformed answer")

func newHTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 20 * time.Second}).DialContext, TLSHandshakeTimeout: 20 * time.Second,
			MaxIdleConnsPerHost: 64, IdleConnTimeout: 50 * time.Second, MaxResponseHeaderBytes: 64 << 10,
		},
		// A redirect would take the key elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// failure is an answer that is no success.
type failure struct {
	status int
	// own says that the body is one of E2B's, which a proxy's page is not.
	own     bool
	message string
}

func (f *failure) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("E2B answered %d: %s", f.status, f.message), ": ")
}

// answered reports whether E2B itself has failed a request with that status.
func answered(err error, status int) bool {
	f, is := errors.AsType[*failure](err)
	return is && f.own && f.status == status
}

// send returns a success with its body open. The secret is kept out of any error, since that may be stored for ever.
func send(client *http.Client, request *http.Request, secret string) (*http.Response, error) {
	response, err := client.Do(request)
	if ended := request.Context().Err(); err != nil && ended != nil {
		return nil, ended
	} else if withURL, is := errors.AsType[*url.Error](err); is {
		return nil, fmt.Errorf("E2B gave no answer: %s", quote(withURL.Err.Error(), secret))
	} else if err != nil || response.StatusCode/100 == 2 {
		return response, err
	}
	defer response.Body.Close()
	var body struct {
		Code    any
		Message string
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxError)).Decode(&body) // any other page says nothing worth quoting
	return nil, &failure{status: response.StatusCode, own: body.Code != nil, message: quote(body.Message, secret)}
}

func quote(text, secret string) string {
	return wire.Printable(strings.ReplaceAll(text, secret, "***"))
}

// decode reads and closes a body. With no place for it, it is dropped.
func decode(ctx context.Context, response *http.Response, into any) error {
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err != nil || len(body) > maxAnswer || into != nil && json.Unmarshal(body, into) != nil:
		return errMalformed
	}
	return nil
}
