package workflowfile

import (
	"strings"
	"unicode/utf8"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/yamldoc"
)

// Inputs gives typed values their types. An input is text, unless its default is not, and then it is read as JSON.
func Inputs(declared map[string]events.Input, typed map[string]string) (map[string]any, error) {
	var c checker
	for _, name := range sortedKeys(declared) {
		if _, given := typed[name]; !given && declared[name].Default == nil {
			c.fail("", "the input %s has no default, and must be given", name)
		}
	}
	values := map[string]any{}
	for _, name := range sortedKeys(typed) {
		input, known := declared[name]
		_, isText := input.Default.(string)
		switch text := typed[name]; {
		case !known:
			c.unknown("", "input", name, sortedKeys(declared))
		case !utf8.ValidString(text):
			c.fail("", "the input %s is not UTF-8", name)
		case isText || input.Default == nil:
			values[name] = text
		default:
			var err error
			text = strings.TrimPrefix(text, yamldoc.ByteOrderMark) // as in "$(cat FILE)"
			if values[name], err = expr.Decode([]byte(text)); err != nil || text == "" {
				example, _ := expr.Encode(input.Default) // Check has seen it
				c.fail("", "the input %s must be JSON, as its default %.60s is, and not %.60q", name, example, text)
			}
		}
	}
	var messages []string
	for _, p := range c.problems {
		messages = append(messages, p.Message)
	}
	if len(messages) > 0 {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "give each input as --input NAME=VALUE", "%s", strings.Join(messages, "; "))
	}
	return values, nil
}
