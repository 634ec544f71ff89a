package e2b

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

// DefaultKeyName is the secret that holds the key of a box whose manifest names none.
const DefaultKeyName = "E2B_API_KEY"

// KeyName returns the name of the secret that holds the key of a box with that config, which may be empty.
func KeyName(config json.RawMessage) string {
	var given struct {
		Name string `json:"api_key_ref"`
	}
	_ = json.Unmarshal(config, &given) // the manifest's check has seen to it that this is text
	return cmp.Or(given.Name, DefaultKeyName)
}

func (c *cloud) templateOf(config json.RawMessage) (string, error) {
	var given struct {
		Template string `json:"template"`
	}
	if len(config) > 0 && json.Unmarshal(config, &given) != nil || len(given.Template) > 256 {
		return "", protocol.Invalid("config.template", "give the id or name of a template of your E2B account", "must be text of at most 256 bytes")
	}
	return cmp.Or(given.Template, c.template, "base"), nil
}

// admit refuses what a sandbox cannot be held to.
func (c *cloud) admit(spec provider.Spec) error {
	cannot := func(what, remedy string) error {
		return protocol.Errorf(protocol.CodeCannotEnforce, remedy, "provider %s cannot %s", c.ID(), what)
	}
	for _, rule := range spec.Allow {
		if strings.Contains(rule, ":") {
			return cannot("allow only one port of a host, as "+rule+" asks", "allow the host without a port")
		}
	}
	switch {
	case !isSound(spec.Ref):
		return protocol.Errorf(protocol.CodeInvalidRequest, "use lower-case letters and digits", "no box can have that id")
	case spec.MemoryBytes != 0 || spec.CPUs != 0:
		return cannot("set a box's memory or processors", "leave those limits out; the template in config.template fixes both")
	case spec.Image != "":
		return cannot("start a box from an image", "build a template of it on E2B, and name that in config.template")
	case len(spec.Mounts) > 0:
		return cannot("mount the host's files", "copy them in with --copy")
	case spec.User != "":
		return cannot("boot a box for another user than root", "leave the user out")
	}
	return nil
}
