package httpapi

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/want"
)

var update = flag.Bool("update", false, "write openapi.json")

func TestTheOpenAPIDocumentIsCurrent(t *testing.T) {
	derived, err := describeAPI()
	want.NoError(t, err)
	if derived = append(derived, '\n'); *update {
		want.NoError(t, os.WriteFile("openapi.json", derived, 0o644))
	} else if !bytes.Equal(derived, openAPI) {
		t.Fatal("openapi.json is out of date: run go generate ./...")
	}
}

// describeAPI derives the OpenAPI document from the same tables that the handler routes by.
func describeAPI() ([]byte, error) {
	schemas := huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "berth", Version: "1", Description: "Commands and queries take and return JSON. Answers may gain fields."},
		Components: &huma.Components{
			Schemas:         schemas,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
		Security: []map[string][]string{{"token": {}}},
	}
	content := func(t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{"application/json": {Schema: schemas.Schema(t, true, t.Name())}}
	}
	failure := &huma.Response{Description: "A refusal or a failure.", Content: content(reflect.TypeFor[protocol.ErrorBody]())}

	requests := map[reflect.Type]bool{}
	for _, op := range service.Table() {
		requests[op.Request] = !op.Open
		operation := &huma.Operation{
			Method: http.MethodPost, Path: opPrefix + op.Name, OperationID: op.Name, Summary: op.Summary, Tags: []string{string(op.Kind)},
			Extensions:  map[string]any{"x-roles": op.Roles},
			RequestBody: &huma.RequestBody{Content: content(op.Request)},
			Responses:   map[string]*huma.Response{"200": {Description: "The answer.", Content: content(op.Answer)}, "default": failure},
		}
		if op.Kind == service.Command {
			operation.Parameters = []*huma.Param{{
				Name: protocol.HeaderRequestKey, In: "header", Schema: &huma.Schema{Type: huma.TypeString},
				Description: "For 24 hours, a repeat with this key gets the first answer and changes nothing.",
			}}
		}
		document.AddOperation(operation)
	}
	for _, route := range routes() {
		operation := describeRoute(route, content)
		operation.Responses["default"] = failure
		document.AddOperation(operation)
	}
	// Huma cannot say of a reference that it may be null.
	address := *schemas.Map()["EgressAddress"]
	address.Nullable, address.Description, address.AdditionalProperties = true, schemas.Map()["Box"].Properties["egressIp"].Description, nil
	schemas.Map()["Box"].Properties["egressIp"] = &address
	// Requests refuse unknown fields, but a client must not refuse an answer that has gained one.
	for name, schema := range schemas.Map() {
		if !requests[schemas.TypeFromRef("#/components/schemas/"+name)] {
			schema.AdditionalProperties = nil
		}
	}
	return json.MarshalIndent(document, "", "  ")
}

func describeRoute(route route, content func(reflect.Type) map[string]*huma.MediaType) *huma.Operation {
	operation := &huma.Operation{Method: route.method, Path: route.path, OperationID: route.name, Summary: route.summary, Tags: []string{"stream"}}
	operation.Extensions = map[string]any{"x-roles": route.roles}
	if route.roles == nil {
		operation.Extensions, operation.Security = nil, []map[string][]string{{}}
	}
	for _, name := range route.query {
		name, optional := strings.CutSuffix(name, "?")
		operation.Parameters = append(operation.Parameters, &huma.Param{
			Name: name, In: "query", Required: !optional, Schema: &huma.Schema{Type: huma.TypeString},
		})
	}
	raw := map[string]*huma.MediaType{route.media: {}}
	switch {
	case route.media == "":
		operation.Responses = map[string]*huma.Response{"101": {Description: "Each binary message is one frame."}}
	case route.method == http.MethodGet:
		operation.Responses = map[string]*huma.Response{"200": {Description: "The content.", Content: raw}}
	default:
		operation.RequestBody = &huma.RequestBody{Required: true, Content: raw}
		operation.Responses = map[string]*huma.Response{"200": {Description: "What was taken in.", Content: content(route.answer)}}
	}
	return operation
}
