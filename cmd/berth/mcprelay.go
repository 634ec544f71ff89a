package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ownparts"
)

// maxRelayed is how many messages are under way before more are refused. The server takes fewer calls than that.
const maxRelayed = 256

// JSON-RPC's codes.
const (
	rpcInvalidRequest = -32600
	rpcRefused        = -32000
)

// mcpRelay passes MCP's messages between standard input and output and the server, which has the tools. If the process
// ends, so do its connections, and the server ends their commands.
type mcpRelay struct {
	server  ownparts.Calls
	options ownparts.MCPOptions
	// upload, if set, returns the archive that a new box starts as.
	upload func(context.Context) (string, error)

	writing sync.Mutex
	out     io.Writer
	// calls has the context.CancelFunc of each request under way, by its id.
	calls sync.Map
}

type rpcMessage struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name      string         `json:"name"`
		RequestID jsontext.Value `json:"requestId"`
	} `json:"params"`
}

// serve answers all that was asked before the end of its input.
func (r *mcpRelay) serve(ctx context.Context, in io.Reader) error {
	var relaying sync.WaitGroup
	defer relaying.Wait()
	room := make(chan struct{}, maxRelayed)
	for lines := bufio.NewReader(in); ; {
		line, err := readBoundedLine(lines, protocol.MaxRequestSize)
		var m rpcMessage
		// The server says what is wrong with it. Of one that is too long, the id may be in the part that has been kept.
		_ = json.Unmarshal(line, &m, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		switch {
		case len(line) > protocol.MaxRequestSize:
			r.refuse(m.ID, rpcInvalidRequest, protocol.Errorf(protocol.CodeRequestTooLarge, "write a large file in parts, and join them with a command",
				"a message may have at most %d MiB", protocol.MaxRequestSize>>20))
		case len(bytes.TrimSpace(line)) == 0:
		case m.Method == "notifications/cancelled":
			if cancel, found := r.calls.Load(string(m.Params.RequestID)); found {
				cancel.(context.CancelFunc)()
			}
		case len(room) == maxRelayed:
			r.refuse(m.ID, rpcRefused, protocol.Errorf(protocol.CodeOverloaded, "wait for some answers, then try again", "%d messages are already under way", maxRelayed))
		default:
			room <- struct{}{}
			ctx, cancel := context.WithCancel(ctx)
			r.calls.Store(string(m.ID), cancel)
			relaying.Go(func() {
				defer cancel()
				r.relay(ctx, m, line)
				<-room
			})
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return hostFailure(err)
		}
	}
}

// readBoundedLine reads a whole line, and of one that is too long keeps only enough to tell that.
func readBoundedLine(lines *bufio.Reader, most int) (line []byte, _ error) {
	for {
		part, err := lines.ReadSlice('\n')
		if len(line) <= most {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (r *mcpRelay) relay(ctx context.Context, m rpcMessage, line []byte) {
	options, err := r.optionsFor(ctx, m)
	answered := false
	if err == nil {
		err = r.server.RelayMCP(ctx, options, line, func(message []byte) error {
			var reply map[string]jsontext.Value
			if json.Unmarshal(message, &reply) == nil && reply["method"] == nil {
				// Before the answer, after which the id may be used again.
				r.calls.Delete(string(m.ID))
				// A token is refused before the request is read, and so without its id.
				if answered = true; m.ID != nil && reply["id"].Kind() == 'n' {
					reply["id"] = m.ID
					return r.send(reply)
				} else if m.ID == nil && m.Method != "" {
					return nil // a notification gets no answer
				}
			}
			return r.send(jsontext.Value(message))
		})
	}
	if answered {
		return
	}
	if r.calls.Delete(string(m.ID)); m.ID == nil || ctx.Err() != nil {
		return
	} else if err == nil {
		err = protocol.Errorf(protocol.CodeServerUnreachable, "see whether it has taken effect, then call again", "the server gave no answer")
	}
	r.refuse(m.ID, rpcRefused, coded(err))
}

func (r *mcpRelay) optionsFor(ctx context.Context, m rpcMessage) (options ownparts.MCPOptions, err error) {
	if options = r.options; r.upload != nil && m.Method == "tools/call" && slices.Contains([]string{"sandbox_create", "workflow_run"}, m.Params.Name) {
		options.Boot = new(*options.Boot)
		options.Boot.Upload, err = r.upload(ctx)
	}
	return options, err
}

func (r *mcpRelay) refuse(id jsontext.Value, code int, failure *protocol.Error) {
	// A client that has left needs no answer.
	_ = r.send(map[string]any{"jsonrpc": "2.0", "id": id, "error": map[string]any{"code": code, "message": failure.Error(), "data": failure}})
}

func (r *mcpRelay) send(message any) error {
	line, err := json.Marshal(message, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	_, err = r.out.Write(append(line, '\n'))
	return err
}
