package mcpapi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/timespan"
)

// progressEvery keeps clients and proxies from giving up on a long call.
const progressEvery = 10 * time.Second

const (
	aboutBoxes = "A box is an isolated Linux sandbox with the host's system programs, in which you usually are root and start in /workspace. " +
		"Its files and background processes last between calls. It has no network and none of the host's folders, unless a person has given it those. " +
		"No tool can add them: if you need more, ask the person. A refusal has a code, a message and a remedy; `berth …` in a remedy is a command for the person."
	aboutMany = " Begin with sandbox_list or sandbox_create, and remove a box when its work is done."
	aboutOne  = " These tools all act on one box, which a person has chosen."
)

// effect is what a tool does to the world, for its annotations.
type effect int

const (
	reads effect = iota
	adds
	settles // can be repeated, and loses nothing
	destroys
	runs // anything, perhaps with the network
)

func (e effect) annotations() *mcp.ToolAnnotations {
	return &mcp.ToolAnnotations{
		ReadOnlyHint: e == reads, IdempotentHint: e == reads || e == settles, DestructiveHint: new(e >= destroys), OpenWorldHint: new(e == runs),
	}
}

type about struct {
	name, title string
	effect      effect
	// upTo is the narrowest scope that has the tool.
	upTo        scope
	description string
}

// toolbox gathers the tools of one scope.
type toolbox struct {
	server *mcp.Server
	scope  scope
}

func newServer(s scope, version string) *mcp.Server {
	instructions := aboutBoxes + aboutOne
	if s == manyBoxes {
		instructions = aboutBoxes + aboutMany
	}
	t := toolbox{scope: s, server: mcp.NewServer(&mcp.Implementation{Name: "berth", Version: version}, &mcp.ServerOptions{
		Instructions: instructions, Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})}
	addBoxTools(t)
	addExecTools(t)
	addFileTools(t)
	addPortTools(t)
	addEnvironmentTools(t)
	addWorkflowTools(t)
	return t.server
}

func schemaFor[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err) // the types are this package's own
	}
	return schema
}

// offer does its own decoding, where the SDK's would refuse arguments with no code or remedy.
func offer[In, Out any](t toolbox, tool about, handle func(*agent, context.Context, In) (Out, error)) {
	if t.scope > tool.upTo {
		return
	}
	input := schemaFor[In]()
	if t.scope != manyBoxes {
		isBox := func(name string) bool { return name == "box" }
		delete(input.Properties, "box")
		input.Required, input.PropertyOrder = slices.DeleteFunc(input.Required, isBox), slices.DeleteFunc(input.PropertyOrder, isBox)
	}
	described := &mcp.Tool{
		Name: tool.name, Title: tool.title, Description: tool.description, Annotations: tool.effect.annotations(), InputSchema: input, OutputSchema: schemaFor[Out](),
	}
	t.server.AddTool(described, func(sdk context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		a := agentOf(sdk)
		defer reportProgress(sdk, request)()
		var in In
		var out Out
		err := decode(tool.name, input, request.Params.Arguments, &in)
		if a.decoded(); err == nil {
			out, err = handle(a, a.ctx, in)
		}
		if errors.Is(err, context.Canceled) && a.ctx.Err() != nil {
			if err = context.Cause(a.ctx); a.caller.Ended().Err() != nil {
				err = context.Cause(a.caller.Ended())
			}
		}
		if err != nil {
			// Without structured content, which clients would check against the output's schema.
			text, err := service.Encode(protocol.ErrorBody{Error: a.coded(err)})
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, err
		}
		text, err := service.Encode(out)
		return &mcp.CallToolResult{StructuredContent: jsontext.Value(text), Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, err
	})
}

func decode(tool string, schema *jsonschema.Schema, arguments []byte, into any) error {
	remedy := "give an object with these arguments: " + strings.Join(schema.PropertyOrder, ", ")
	if len(schema.PropertyOrder) == 0 {
		remedy = "give no arguments"
	}
	if err := (service.Op{Name: tool}).Decode(arguments, into); err != nil {
		refusal := *service.Coded(err)
		refusal.Remedy = remedy
		return &refusal
	}
	var given map[string]jsontext.Value
	_ = json.Unmarshal(arguments, &given) // it has just been read, or is empty
	if given["box"] != nil && schema.Properties["box"] == nil {
		return protocol.Invalid("box", remedy, "cannot be given: these tools act on one box")
	}
	for _, name := range schema.Required {
		if value := given[name]; value == nil || value.Kind() == 'n' {
			return protocol.Invalid(name, remedy, "is needed")
		}
	}
	return nil
}

func reportProgress(ctx context.Context, request *mcp.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	began := time.Now()
	return timespan.Repeat(ctx, progressEvery, func(ctx context.Context) {
		// The call's own context learns of a client that has left.
		_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Seconds()})
	})
}

// seconds checks an argument that is a duration.
func seconds(field string, given int64, most time.Duration) (time.Duration, error) {
	if given < 0 || given > int64(most.Seconds()) {
		return 0, protocol.Invalid(field, "ask for less, or leave it out", "must be from 0 to %.0f", most.Seconds())
	}
	return time.Duration(given) * time.Second, nil
}

// within gives wait that long, and takes the end of it for a success.
func within(ctx context.Context, limit time.Duration, wait func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := wait(limited); ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
