package protocol

import "time"

const (
	// OpConsoleTicket is the name of the operation that lets a browser in as its caller.
	OpConsoleTicket = "console.ticket"
	// RouteConsole is where the web console is served.
	RouteConsole = "/console/"
)

// ConsoleTicket signs one browser in to the web console.
type ConsoleTicket struct {
	URL       string    `json:"url" doc:"To open in the browser. The ticket is in its fragment, and works once."`
	ExpiresAt time.Time `json:"expiresAt"`
}
