package protocol

import "time"

// The names of the operations on ports.
const (
	OpPortExpose = "port.expose"
	OpPortList   = "port.list"
	OpPortClose  = "port.close"
)

// Where a visitor of a private port puts its token.
const (
	HeaderPortToken = "Berth-Port-Token"
	QueryPortToken  = "berth-port-token"
)

// HeaderPortError has the code of a failure at a port's host name, and so tells berth's answers from those of the box.
const HeaderPortError = "Berth-Error"

// Codes that visitors of a port get.
const (
	CodePortNotExposed   Code = "port_not_exposed"
	CodePortNotListening Code = "port_not_listening"
	CodePortFailed       Code = "port_failed"
)

// ExposeRequest opens a port of a box to visitors.
type ExposeRequest struct {
	Box    string `json:"box"`
	Port   int    `json:"port"`
	Public bool   `json:"public,omitzero" doc:"Let in anyone who can reach the server. Without it, a public port becomes private again."`
}

// ClosePortRequest ends all access to a port.
type ClosePortRequest struct {
	Box  string `json:"box"`
	Port int    `json:"port"`
}

// Port describes an exposed port. It holds no credential.
type Port struct {
	Box       string    `json:"box" doc:"The id."`
	Port      int       `json:"port"`
	Public    bool      `json:"public"`
	URL       string    `json:"url" doc:"An origin, to which a path can be appended."`
	Tokens    int       `json:"tokens" doc:"How many are valid for it."`
	ExposedAt time.Time `json:"exposedAt" doc:"Since when it has been public or private, as it is now."`
	ExposedBy string    `json:"exposedBy"`
}

// Exposure is a port with the way into it. The token of a private one is given only this once.
type Exposure struct {
	Port
	Headers    map[string]string `json:"headers" doc:"What a program must send with each request. Empty for a public port."`
	BrowserURL string            `json:"browserUrl" doc:"For a person to open. That of a private port holds the token."`
}

// Ports lists the exposed ports of a box, in order.
type Ports struct {
	Ports []Port `json:"ports"`
}
