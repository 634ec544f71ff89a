package berth_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func TestTheNodeExampleNeedsOnlyAURLAndAToken(t *testing.T) {
	const dir = "fixtures/examples/node"
	if _, err := exec.LookPath("node"); err != nil {
		testenv.Missing(t, "Node.js", "install version 20 or later")
	}
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		testenv.Missing(t, "the example's modules", "run `npm ci` in "+dir)
	}
	_, err := os.Stat(filepath.Join(dir, "main.js")) // which also has go test run this again when it changes
	want.NoError(t, err)
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{})
	example := exec.CommandContext(n.ctx, "node", "main.js")
	example.Dir, example.Env = dir, []string{"BERTH_NATS_URL=" + n.server.NATSURL(), "BERTH_TOKEN=" + n.natsToken("ana", events.RoleMember)}
	output, err := example.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, line := range []string{" box.boot_requested by ana\n", " example.done by ana\n", " box.removed by "} {
		want.Contains(t, string(output), line)
	}
}
