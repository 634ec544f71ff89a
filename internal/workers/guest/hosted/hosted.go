// Package hosted runs the guest in a sandbox that somebody else has built: as its PID 1, or else as a subreaper.
//
//	args := append([]string{guestPath}, hosted.Config{Address: "@berth"}.Args()...)
//	env := []string{hosted.KeyVariable + "=" + key}
//
// The folder /workspace must exist. The guest stays in the foreground. If another has the address already, it ends at once
// with status 0, so starting it can be repeated. Package relay is the way to it, and package program finds the file to put
// into the sandbox.
//
// Boxes outlive upgrades, so the flag and the Config are promised like the guest protocol.
package hosted

import "encoding/json"

const (
	// ServeFlag is the first argument of a hosted guest.
	ServeFlag = "--berth-hosted-guest"
	// KeyVariable may hold a secret, in the environment of both the guest and its relays. The box's own commands, which
	// never get it, then cannot talk to the guest.
	KeyVariable = "BERTH_GUEST_KEY"
)

// Config says how the guest is to run. Only Address is required.
type Config struct {
	// Address is the abstract Unix socket to serve, such as "@berth".
	Address string `json:"address"`
	// Boot is made up by the guest if it is empty. Hello tells it.
	Boot string `json:"boot,omitzero"`
	// Container says that the sandbox is berth's alone, with no network interface but loopback. The guest then writes the
	// host's names in /etc, opens the way out, and confines commands as in a local box.
	Container *Container `json:"container,omitzero"`
}

// Container is what the guest of a container sets up. Of that, it leaves out whatever the box has made impossible.
type Container struct {
	Hostname string `json:"hostname"`
	// User adds the ordinary user to /etc.
	User bool `json:"user,omitzero"`
	// Places are made in this order.
	Places []Place `json:"places,omitzero"`
	// WritesToHost keeps set-id bits off all files.
	WritesToHost bool `json:"writesToHost,omitzero"`
}

// Place is a folder, an empty file or a link that must exist.
type Place struct {
	At      string `json:"at"`
	File    bool   `json:"file,omitzero"`
	LinkTo  string `json:"linkTo,omitzero"`
	ForUser bool   `json:"forUser,omitzero"`
}

// Args returns the guest's arguments, which follow the path of its program.
func (c Config) Args() []string {
	text, _ := json.Marshal(c) // it has only strings and flags
	return []string{ServeFlag, string(text)}
}
