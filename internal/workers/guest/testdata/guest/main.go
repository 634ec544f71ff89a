// Command guest is the part of berth that runs in a box, for tests whose own program is linked dynamically.
package main

import (
	_ "github.com/berthworks/berth/internal/workers/guest"
	_ "github.com/berthworks/berth/internal/workers/guest/relay"
	_ "github.com/berthworks/berth/internal/workers/guest/syncend"
)

func main() {}
