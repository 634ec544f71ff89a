package e2bapi

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestAServerThatCannotServeNowSaysSoInEachFormOfAnswer(t *testing.T) {
	for _, c := range []struct {
		code             protocol.Code
		afterMs          int64
		path, media      string
		status           int
		retryAfter, body string
	}{
		{protocol.CodeNoQuorum, 1001, "/v2/sandboxes", "application/json", 503, "2", `{"code":503,`},
		{protocol.CodeUnavailable, 1, "/files", "", 503, "1", `{"code":503,`},
		{protocol.CodeNodeSilent, 1000, "/filesystem.Filesystem/Stat", "application/json", 503, "1", `{"code":"unavailable",`},
		{protocol.CodeUnavailable, 0, "/process.Process/Start", streamMedia, 200, "", `{"error":{"code":"unavailable",`},
		{protocol.CodeDiskFull, 0, "/v2/sandboxes", "application/json", 507, "", `{"code":507,`},
		{protocol.CodeDiskFull, 0, "/files", "", 507, "", `{"code":507,`},
		{protocol.CodeDiskFull, 0, "/filesystem.Filesystem/MakeDir", "application/json", 429, "", `{"code":"resource_exhausted",`},
	} {
		request, answer := httptest.NewRequest(http.MethodPost, c.path, nil), httptest.NewRecorder()
		request.Header.Set("Content-Type", c.media)
		(&door{}).fail(answer, request, &protocol.Error{Code: c.code, Message: "why", Remedy: "what to do", RetryAfterMs: c.afterMs})
		want.Equal(t, []any{c.code, answer.Code, answer.Header().Get("Retry-After")}, []any{c.code, c.status, c.retryAfter})
		want.Contains(t, answer.Body.String(), c.body)
		want.Contains(t, answer.Body.String(), "why; what to do")
	}
}
