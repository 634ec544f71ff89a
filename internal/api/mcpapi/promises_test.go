package mcpapi_test

import (
	"encoding/json"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/promise"
	"github.com/berthworks/berth/internal/want"
)

func TestPromisesOfMCP(t *testing.T) {
	r := newRig(t)
	token := must(r.IssueMCPToken(r.Ctx, "dev"))
	shapes := promise.Shapes{Facts: promise.Facts{}}
	describe := func(place string, described any, flow promise.Flow) {
		var schema *promise.Schema
		want.NoError(t, json.Unmarshal(must(json.Marshal(described)), &schema))
		shapes.Describe(place, schema, flow)
	}
	for scope, m := range map[string]model{
		"all boxes": r.model(""), "one box": r.connect(protocol.RouteMCPBox+"dev", r.token, ""), "a box's token": r.connect(token.Path, token.Token, ""),
	} {
		for _, tool := range must(m.session.ListTools(r.Ctx, nil)).Tools {
			shapes.Offer("%s is offered for %s", tool.Name, scope)
			if scope == "all boxes" {
				describe(tool.Name+" arguments", tool.InputSchema, promise.Input)
			} else {
				describe(tool.Name+" arguments in one box", tool.InputSchema, promise.Input)
			}
			describe(tool.Name+" result", tool.OutputSchema, promise.Output)
		}
	}
	promise.Keep(t, "mcp", shapes.Facts)
}
