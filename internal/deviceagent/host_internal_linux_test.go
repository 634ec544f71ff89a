//go:build amd64 || arm64

package deviceagent

import (
	"log/slog"
	"net"
	"testing"

	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
)

func TestASwitchThatIsTurnedOnDuringAWithdrawalLendsOnlyAfterIt(t *testing.T) {
	config := Config{Home: Home{home.Dir(t.TempDir())}, Logger: slog.New(slog.DiscardHandler)}
	conn, _ := net.Pipe()
	s := &session{Config: config, boxes: &boxHost{Config: config}, ctx: t.Context(), link: mux.New(conn, true)}
	want.NoError(t, s.link.Close()) // so that an offer shows as an error
	defer s.boxes.ifOpen(func(host *workers.Host) { want.NoError(t, host.Close()) })

	readmit := s.boxes.withdraw()
	_, err := config.Home.ChangeSettings(t.Context(), func(settings *Settings) error {
		settings.ManageBoxes = true
		return nil
	})
	want.NoError(t, err)
	want.NoError(t, s.lend(func() {}))
	readmit()
	want.Equal(t, s.lend(func() {}) != nil, true)
}
