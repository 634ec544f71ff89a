package promise

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// Other tests keep these documents in step with the code.
const (
	openAPIDocument = "internal/api/httpapi/openapi.json"
	eventsDocument  = "docs/events.schema.json"
)

func TestPromisesOfHTTP(t *testing.T) { Keep(t, "http", httpFacts(read[openAPI](t, openAPIDocument))) }

func TestPromisesOfEvents(t *testing.T) {
	Keep(t, "events", eventFacts(read[*Schema](t, eventsDocument), events.Types()))
}

func TestPromisesOfFiles(t *testing.T) {
	facts := Facts{}
	for _, name := range []string{"sandbox", "workflow"} {
		schema := read[*Schema](t, "docs/"+name+".schema.json")
		(&Shapes{Facts: facts, Named: schema.Defs}).Describe(name, schema, Input)
	}
	Keep(t, "files", facts)
}

func read[T any](t *testing.T, path string) (document T) {
	text, err := os.ReadFile(testenv.InRepository(t, path))
	want.NoError(t, err)
	want.NoError(t, json.Unmarshal(text, &document))
	return document
}

type openAPI struct {
	Paths      map[string]map[string]*operation
	Components struct{ Schemas map[string]*Schema }
}

type operation struct {
	Roles       []string `json:"x-roles"`
	Parameters  []parameter
	RequestBody body
	Responses   map[string]body
}

type parameter struct {
	Name, In string
	Required bool
}

type body struct {
	Content map[string]struct{ Schema *Schema }
}

func httpFacts(document openAPI) Facts {
	d := &Shapes{Facts: Facts{}, Named: document.Components.Schemas}
	describe := func(place string, b body, flow Flow) {
		for media, content := range b.Content {
			if content.Schema == nil {
				d.Offer("%s is %s", place, media)
			}
			d.Describe(place, content.Schema, flow)
		}
	}
	for path, methods := range document.Paths {
		for method, op := range methods {
			route := strings.ToUpper(method) + " " + path
			d.Offer("%s", route)
			for _, role := range op.Roles {
				d.Offer("%s is open to %s", route, role)
			}
			if op.Roles != nil {
				d.Demand(route, "a token")
			}
			for _, p := range op.Parameters {
				if d.Offer("%s takes the %s %s", route, p.In, p.Name); p.Required {
					d.Demand(route, fmt.Sprintf("the %s %s", p.In, p.Name))
				}
			}
			describe(route+" request", op.RequestBody, Input)
			for status, response := range op.Responses {
				describe(route+" "+status, response, Output)
			}
		}
	}
	return d.Facts
}

// eventFacts counts an event as input too, since those that earlier releases stored have to fit today's schema.
func eventFacts(document *Schema, types []string) Facts {
	d := &Shapes{Facts: Facts{}, Named: document.Defs}
	for _, flow := range []Flow{Input, Output} {
		d.Describe("event", document, flow)
		for _, name := range types {
			d.describeNamed(name, flow)
		}
	}
	return d.Facts
}
