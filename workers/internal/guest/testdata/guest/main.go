// Command guest is the part of berth that runs in a box, for tests whose own program is linked dynamically.
package main

import (
	_ "github.com/berthworks/berth/workers/internal/guest"
	_ "github.com/berthworks/berth/workers/internal/guest/relay"
	_ "github.com/berthworks/berth/workers/internal/guest/syncend"
)

func main() {}
