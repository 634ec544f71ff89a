// Package berth embeds a berth server in a Go program.
//
//	func main() {
//		berth.Init() // first: boxes run this same program as their guest
//		server, err := berth.Start(ctx, berth.Config{Home: "/var/lib/myapp/berth"})
//		defer server.Close()
//		c, err := client.New(client.Options{Home: server.Home()})
//		box, err := c.Boot(ctx, protocol.BootRequest{})
//	}
//
// All that happens in a server is an event in one log on disk. An answer means that its events are durable, a crash loses
// none of them, and boxes outlive the server and are adopted by the next one in the same home.
package berth

import (
	"runtime/debug"

	"github.com/berthworks/berth/internal/workers"
)

// Init must be the first call of a program that starts a server. In the first process of a box it never returns.
func Init() { workers.BecomeGuestIfAsked() }

// version is set by the Makefile.
var version string

// Version returns the version of berth that is in this program.
func Version() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/berthworks/berth" && module.Version != "" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}
