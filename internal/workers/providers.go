package workers

import (
	"log/slog"
	"os"
	"runtime"

	"github.com/berthworks/berth/internal/workers/docker"
	"github.com/berthworks/berth/internal/workers/guest"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/internal/workers/guest/syncend"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/internal/workers/nodeperm"
	"github.com/berthworks/berth/internal/workers/winbox"
	"github.com/berthworks/berth/internal/workers/winbox/winguest"
	"github.com/berthworks/berth/workers/provider"
)

// Local returns the provider that builds boxes on this machine. It keeps them in dir, and never shows them home.
func Local(dir, home string, logger *slog.Logger) (provider.Provider, error) {
	return local.New(local.Config{Dir: dir, Hide: []string{home}, Log: logger})
}

// NodePermission is Local, but Node.js runs in its boxes under its permission model.
func NodePermission(dir, home string, logger *slog.Logger) (provider.Provider, error) {
	return local.New(local.Config{Dir: dir, Hide: []string{home}, Log: logger, Variant: nodeperm.Variant{}})
}

// Docker returns the provider whose boxes are containers of the daemon at DOCKER_HOST. It keeps notes in dir, and never
// shows boxes home.
func Docker(dir, home string, logger *slog.Logger) provider.Provider {
	return docker.New(docker.Config{Dir: dir, Host: os.Getenv("DOCKER_HOST"), Hide: []string{home}, IsDefault: runtime.GOOS != "linux", Log: logger})
}

// WindowsSandbox returns the provider of that name, with arguments like those of Local. Other systems get none, so that a
// fleet places no such box on them.
func WindowsSandbox(dir, home string) []provider.Provider {
	if runtime.GOOS != "windows" {
		return nil
	}
	return []provider.Provider{winbox.New(dir, home)}
}

// BecomeGuestIfAsked never returns in a process that was started as the first of a box, or as a helper in one.
func BecomeGuestIfAsked() {
	guest.MainIfAsked()
	syncend.MainIfAsked()
	winguest.MainIfAsked()
	relay.MainIfAsked()
}
