package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ownparts"
)

// maxMCPBoot keeps a request's header within what a server reads.
const maxMCPBoot = 48 << 10

func (c ownCalls) RelayMCP(ctx context.Context, options ownparts.MCPOptions, message []byte, receive func(message []byte) error) error {
	path := protocol.RouteMCP
	if options.Box != "" {
		path = protocol.RouteMCPBox + url.PathEscape(options.Box)
	}
	var boot []byte
	if options.Boot != nil {
		var err error
		if boot, err = json.Marshal(options.Boot); err != nil || len(boot) > maxMCPBoot {
			return protocol.Errorf(protocol.CodeInvalidRequest, "give the boxes fewer or shorter settings", "the boxes' settings must be UTF-8, and at most %d KiB as JSON", maxMCPBoot>>10)
		}
	}
	var received error
	err := c.persist(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+path, bytes.NewReader(message))
		if err != nil {
			return err
		}
		if request.Header = c.mcpHeader(message); boot != nil {
			request.Header.Set(protocol.HeaderMCPBoot, string(boot))
		}
		response, err := c.http.Do(request)
		if _, neverLeft := errors.AsType[dialError](err); err != nil && !neverLeft && isBrokenConnection(err) {
			return brokenCall(err)
		} else if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusServiceUnavailable {
			return protocol.Errorf(protocol.CodeUnavailable, "try again shortly; `berth server status` says more", "the server is stopping, or waits for a leader")
		}
		// Kept from persist, which could take receive's own failure for a broken connection.
		received = c.readMCP(response, receive)
		return nil
	})
	return cmp.Or(err, received)
}

func brokenCall(err error) error {
	return protocol.Errorf(protocol.CodeServerUnreachable, "see whether it has taken effect, then call again", "the connection to the server broke during the call: %v", err)
}

// mcpHeader repeats what newer versions of MCP want to find outside a message too.
func (c *Client) mcpHeader(message []byte) http.Header {
	var parsed struct {
		Method string `json:"method"`
		Params struct {
			Name string `json:"name"`
			Meta struct {
				Version string `json:"'io.modelcontextprotocol/protocolVersion'"`
			} `json:"_meta"`
		} `json:"params"`
	}
	_ = json.Unmarshal(message, &parsed) // the server says what is wrong with it
	header := c.header()
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Accept": "application/json, text/event-stream",
		"Mcp-Protocol-Version": parsed.Params.Meta.Version, "Mcp-Method": parsed.Method, "Mcp-Name": parsed.Params.Name,
	} {
		if value != "" && len(value) <= 256 && printableASCII(value) {
			header.Set(name, value)
		}
	}
	return header
}

func (c *Client) readMCP(response *http.Response, receive func([]byte) error) error {
	if response.StatusCode == http.StatusAccepted {
		return nil
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		body, err := io.ReadAll(io.LimitReader(response.Body, protocol.MaxRequestSize))
		var parsed struct {
			Version string `json:"jsonrpc"`
		}
		if err != nil {
			return brokenCall(err)
		} else if json.Unmarshal(body, &parsed) == nil && parsed.Version != "" {
			return receive(bytes.TrimSpace(body))
		}
		response.Body = io.NopCloser(bytes.NewReader(body))
		return c.failureIn(response)
	}
	// Berth's server writes each message on one line.
	for lines := bufio.NewReader(response.Body); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return brokenCall(err)
		}
		if data, found := bytes.CutPrefix(line, []byte("data:")); found {
			if err := receive(bytes.TrimSpace(data)); err != nil {
				return err
			}
		}
	}
}
