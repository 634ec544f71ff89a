package workers

import (
	"log/slog"
	"os"
	"runtime"

	"github.com/berthworks/berth/internal/workers/docker"
	"github.com/berthworks/berth/workers/provider"
)

// Docker returns the provider whose boxes are containers of the daemon at DOCKER_HOST. It keeps notes in dir, and never
// shows boxes home.
func Docker(dir, home string, logger *slog.Logger) provider.Provider {
	return docker.New(docker.Config{Dir: dir, Host: os.Getenv("DOCKER_HOST"), Hide: []string{home}, IsDefault: runtime.GOOS != "linux", Log: logger})
}
