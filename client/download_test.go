package client_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestEveryDownloadThatIsCutOffSaysSo(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "less")
	}))
	defer server.Close()
	c, err := client.New(client.Options{URL: server.URL})
	want.NoError(t, err)
	defer c.Close()
	check := func(content io.ReadCloser, err error) {
		t.Helper()
		want.NoError(t, err)
		defer content.Close()
		want.Code(t, failure(io.ReadAll(content)), protocol.CodeTransferFailed)
	}
	ctx, at := t.Context(), protocol.PathRequest{Box: "dev", Path: "file"}
	check(c.ReadFile(ctx, at))
	check(c.ReadTree(ctx, at))
	check(c.ReadStart(ctx, "dev"))
	check(c.ReadWorkspace(ctx, "dev"))
	check(c.Recording(ctx, "dev", ""))
	check(c.Export(ctx, protocol.ExportRequest{}))
	check(c.ReadArtifact(ctx, "run", "program"))
}
