package provider

import "context"

// Syncer is a Box that can keep a folder in step with a device's. Its provider says so in Abilities.Sync.
type Syncer interface {
	// OpenSync starts the box's end of berth's folder sync, which is confined, limited and paused like a command, and
	// ends with the Tunnel. The context bounds only the start.
	OpenSync(ctx context.Context) (Tunnel, error)
}
