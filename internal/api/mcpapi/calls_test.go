package mcpapi

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestATokensCallsHoldSoManyBytes(t *testing.T) {
	var all calls
	begin := func(bearer string, size int) (func(), error) {
		_, done, err := all.begin(t.Context(), bearer, "", "1", size)
		return done, err
	}
	for range 2 { // the second time, in the room that the first has given back
		var ends []func()
		for _, bearer := range []string{"a", "a", "a", "a", "b"} {
			done, err := begin(bearer, 4<<20)
			want.NoError(t, err)
			ends = append(ends, done)
		}
		_, err := begin("a", 1)
		want.Code(t, err, protocol.CodeOverloaded)
		for _, done := range ends {
			done()
		}
	}
}

func TestACallGetsProgressEveryTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := mcp.NewServer(&mcp.Implementation{Name: "server"}, nil)
		mcp.AddTool(server, &mcp.Tool{Name: "wait"}, func(ctx context.Context, r *mcp.CallToolRequest, in map[string]int) (*mcp.CallToolResult, any, error) {
			defer reportProgress(ctx, r)()
			time.Sleep(time.Duration(in["ms"]) * time.Millisecond)
			return &mcp.CallToolResult{}, nil, nil
		})
		near, far := mcp.NewInMemoryTransports()
		_, err := server.Connect(t.Context(), far, nil)
		want.NoError(t, err)
		var told atomic.Int32
		session, err := mcp.NewClient(&mcp.Implementation{Name: "client"}, &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { told.Add(1) },
		}).Connect(t.Context(), near, nil)
		want.NoError(t, err)
		defer session.Close()
		for ms, wanted := range map[int]int32{9_999: 0, 10_001: 1, 30_001: 3} {
			_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Meta: mcp.Meta{"progressToken": "p"}, Name: "wait", Arguments: map[string]int{"ms": ms}})
			synctest.Wait()
			want.Equal(t, []any{told.Swap(0), err}, []any{wanted, nil})
		}
	})
}
