package berth_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func (n *node) token() string {
	token, err := os.ReadFile(filepath.Join(n.config.Home, "admin.token"))
	want.NoError(n.t, err)
	return strings.TrimSpace(string(token))
}

// request calls the API as a program with nothing but HTTP would.
func (n *node) request(method, path, token string, body io.Reader, header ...string) (int, []byte) {
	n.t.Helper()
	request, err := http.NewRequestWithContext(n.ctx, method, n.server.URL()+path, body)
	want.NoError(n.t, err)
	request.Close = true
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	want.NoError(n.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	want.NoError(n.t, err)
	return response.StatusCode, answer
}

func wantFailure(t *testing.T, answer []byte, code protocol.Code) protocol.Error {
	t.Helper()
	var body protocol.ErrorBody
	if json.Unmarshal(answer, &body) != nil || body.Error == nil {
		t.Fatalf("%s is no error", answer)
	}
	return want.Code(t, body.Error, code)
}

func TestBadRequestsGetACodeAndARemedyAndStoreNothing(t *testing.T) {
	n := startNode(t, berth.Config{})
	before, err := n.Status(n.ctx)
	want.NoError(t, err)
	for _, c := range []struct {
		op, body string
		status   int
		code     protocol.Code
		says     string
	}{
		{"box.get", `{"box":"nobody"}`, 404, protocol.CodeBoxNotFound, "nobody"},
		{"box.get", "\ufeff\r\n{\"box\":\r\n\"nobody\"}\r\n", 404, protocol.CodeBoxNotFound, "nobody"},
		{"box.boot", `{"memoryMB":64}`, 400, protocol.CodeInvalidRequest, `no field "memoryMB"`},
		{"box.boot", `{"cpus":"2"}`, 400, protocol.CodeInvalidRequest, `"cpus" must be a number`},
		{"box.boot", `{"name":"a","name":"b"}`, 400, protocol.CodeInvalidRequest, "duplicate"},
		{"box.boot", `{"name":`, 400, protocol.CodeInvalidRequest, "not JSON"},
		{"box.boot", `[]`, 400, protocol.CodeInvalidRequest, "not a JSON object"},
		{"box.boot", `{"labels":` + strings.Repeat("[", 100_000), 400, protocol.CodeInvalidRequest, ""},
		{"box.boot", `{"provider":"cloud"}`, 400, protocol.CodeProviderUnknown, "cloud"},
		{"exec.run", `{"box":"b","args":["` + strings.Repeat("x", 1<<20) + `"]}`, 413, protocol.CodeRequestTooLarge, "the command"},
		{"exec.get", `{"exec":"none"}`, 404, protocol.CodeExecNotFound, "none"},
		{"event.list", `{"limit":1001}`, 400, protocol.CodeInvalidRequest, "1000"},
		{"box.boot", `{"manifest":{"provider":"local","limit":{}}}`, 400, protocol.CodeManifestInvalid, ""},
		{"box.boot", `{"memoryMb":16000000}`, 429, protocol.CodeCapacity, "16000000 MiB"},
		{"event.publish", `{"type":"box.removed"}`, 400, protocol.CodeInvalidRequest, "berth's own"},
		{"event.publish", `{"type":"deep","data":` + strings.Repeat("[", 9998) + strings.Repeat("]", 9998) + `}`, 413, protocol.CodeRequestTooLarge, "deep"},
		{"box.teleport", `{}`, 404, protocol.CodeUnknownRoute, "box.teleport"},
	} {
		status, answer := n.request(http.MethodPost, "/v1/"+c.op, n.token(), strings.NewReader(c.body))
		want.Contains(t, wantFailure(t, answer, c.code).Message, c.says)
		want.Equal(t, status, c.status)
	}
	oversized := strings.Repeat(" ", protocol.MaxRequestSize+1)
	for _, body := range []io.Reader{strings.NewReader(oversized), io.MultiReader(strings.NewReader(oversized))} { // with a length, and without
		_, answer := n.request(http.MethodPost, "/v1/box.boot", n.token(), body, "Expect", "100-continue")
		wantFailure(t, answer, protocol.CodeRequestTooLarge)
	}
	status, err := n.Status(n.ctx)
	want.NoError(t, err)
	want.Equal(t, status.Position, before.Position)
}

// Each request ends only its own direction, so that the answer can still be read. An internal error would be logged too.
func TestAnUploadThatIsDroppedIsNoFaultOfTheServer(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	for _, route := range []string{protocol.RouteUpload, protocol.RouteFile, protocol.RouteTree} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(n.server.URL(), "http://"))
		want.NoError(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "PUT %s?box=dev&path=half HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: 1024\r\n\r\nhalf", route, conn.RemoteAddr(), n.token())
		want.NoError(t, err)
		want.NoError(t, conn.(*net.TCPConn).CloseWrite())
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		want.NoError(t, err)
		answer, err := io.ReadAll(response.Body)
		want.NoError(t, err)
		want.NoError(t, response.Body.Close())
		// The guest's client may see the request's end before the cut.
		if response.StatusCode != http.StatusServiceUnavailable {
			wantFailure(t, answer, protocol.CodeTransferFailed)
		}
	}
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	n := startNode(t, berth.Config{})
	_, described := n.request(http.MethodGet, "/openapi.json", "", nil)
	var document struct{ Paths map[string]map[string]any }
	want.NoError(t, json.Unmarshal(described, &document))
	if len(document.Paths) <= len(service.Table()) {
		t.Fatalf("only %d paths are described", len(document.Paths))
	}
	for path, methods := range document.Paths {
		for method, operation := range methods {
			if at(operation, "x-roles") == nil && (path == "/healthz" || path == "/readyz") {
				continue
			}
			for _, token := range []string{"", "berth_wrong"} {
				status, answer := n.request(strings.ToUpper(method), path, token, nil)
				wantFailure(t, answer, protocol.CodeUnauthenticated)
				want.Equal(t, status, http.StatusUnauthorized)
			}
		}
	}

	remote, err := client.New(client.Options{URL: n.server.URL() + "/", Token: n.token() + "\r\n"})
	want.NoError(t, err)
	defer remote.Close()
	_, err = remote.Status(n.ctx)
	want.NoError(t, err)
}

func TestEveryAnswerFitsTheOpenAPIDocument(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev", TTLMs: protocol.NoTTL})
	exec, err := n.Run(n.ctx, shell("dev", "echo out"))
	want.NoError(t, err)
	requests := map[string]string{
		"box.boot": `{"name":"new","holder":"h","labels":{"a":"b"}}`, "box.get": `{"box":"dev"}`, "box.attach": `{"box":"dev","holder":"h"}`,
		"box.heartbeat": `{"box":"dev","holder":"h"}`, "box.detach": `{"box":"dev","holder":"h"}`, "box.remove": `{"box":"new","force":true}`,
		"exec.run": `{"box":"dev","args":["missing"]}`, "exec.start": `{"box":"dev","args":["true"]}`, "file.stat": `{"box":"dev","path":"/"}`,
		"box.extend": `{"box":"dev","byMs":1000}`, "box.shape": `{"box":"dev","forget":true}`, "box.fork": `{"box":"dev"}`, "box.undelete": `{"box":"old"}`,
		"snapshot.take": `{"box":"dev","name":"s"}`, "snapshot.drop": `{"snapshot":"s"}`, "event.publish": `{"type":"manual"}`,
		"spec.add": `{"frontMatter":{"id":"@a/b","provider":"local"}}`, "spec.get": `{"id":"@a/b"}`,
		"token.create": `{"name":"new","role":"member","maxBoxes":1}`, "token.revoke": `{"name":"new"}`, "box.share": `{"box":"dev","principal":"guest"}`,
		"retention.set": `{"class":"output","days":7}`, "retention.erase": `{"classes":["commands"]}`, "exec.list": `{"box":"dev"}`,
		"secret.set": `{"name":"KEY","value":"v","hosts":["a.example"]}`, "audit.checkpoint": `{"extends":1}`,
		"run.start": `{"workflow":{"name":"w","steps":[{"id":"a","sleepMs":1,"matrix":{"i":[1]}}]},"wait":true}`,
		"exec.get":  `{"exec":"` + exec.ID + `"}`, "exec.cancel": `{"exec":"` + exec.ID + `"}`,
	}
	for _, op := range []string{"why", "pause", "resume", "sleep", "restart", "applied"} {
		requests["box."+op] = `{"box":"dev"}`
	}
	n.join(events.NodeWorker, "spare", berth.Config{})
	n.drainAll("spare")
	requests["node.remove"] = `{"node":"spare"}`
	m := n.startMachine("laptop")
	named := strings.NewReplacer("MACHINE", m.ID, "FOLDER", m.folder, "FLOW", n.waitingRun())
	for _, row := range rights {
		if _, has := requests[row.op]; !has {
			requests[row.op] = named.Replace(row.request)
		}
	}
	n.request(http.MethodPost, "/v1/token.create", n.token(), strings.NewReader(`{"name":"guest","role":"member"}`))
	n.sh(n.boot(protocol.BootRequest{Name: "old"}).ID, "touch work")
	_, err = n.Remove(n.ctx, protocol.RemoveRequest{Box: "old"})
	want.NoError(t, err)
	n.furnishConversations(requests)
	n.bootForEnvironments()
	_, described := n.request(http.MethodGet, "/openapi.json", "", nil)
	var document any
	want.NoError(t, json.Unmarshal(described, &document))
	want.Equal(t, at(document, "openapi"), "3.1.0")
	for _, op := range service.Table() {
		status, encoded := n.request(http.MethodPost, "/v1/"+op.Name, n.token(), strings.NewReader(requests[op.Name]))
		if op.Name == protocol.OpBoxUsage && strings.Contains(string(encoded), string(protocol.CodeCannotEnforce)) {
			t.Run(op.Name, testenv.MissingCgroups)
			continue
		}
		var answer any
		if status != http.StatusOK || json.Unmarshal(encoded, &answer) != nil {
			t.Fatalf("%s: %d %s", op.Name, status, encoded)
		}
		schema := at(document, "paths", "/v1/"+op.Name, "post", "responses", "200", "content", "application/json", "schema")
		checkSchema(t, document, schema, answer, op.Name)
	}
}

func at(value any, path ...string) any {
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	return value
}

// checkSchema compares a value with the document as it is served, and wants each of its fields to be described.
func checkSchema(t *testing.T, document, schema, value any, place string) {
	if ref, ok := at(schema, "$ref").(string); ok {
		schema = at(document, strings.Split(ref, "/")[1:]...)
	}
	if schema == nil {
		t.Fatalf("%s is not described", place)
	}
	if at(schema, "type") == nil {
		return // any value
	}
	types, _ := json.Marshal(at(schema, "type"))
	kind := "null"
	switch value := value.(type) {
	case string:
		kind = "string"
	case bool:
		kind = "boolean"
	case float64:
		if kind = "integer"; strings.Contains(string(types), "number") {
			kind = "number"
		}
	case []any:
		kind = "array"
		for _, item := range value {
			checkSchema(t, document, at(schema, "items"), item, place+"[]")
		}
	case map[string]any:
		kind = "object"
		required, _ := at(schema, "required").([]any)
		for _, name := range required {
			if _, given := value[name.(string)]; !given {
				t.Errorf("%s lacks %s", place, name)
			}
		}
		for name, field := range value {
			described := at(schema, "properties", name)
			if described == nil {
				described = at(schema, "additionalProperties")
			}
			checkSchema(t, document, described, field, place+"."+name)
		}
	}
	if !strings.Contains(string(types), kind) {
		t.Errorf("%s is %s, and described as %s", place, kind, types)
	}
}
