package berth_test

import (
	"os/exec"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func TestTheNodeExampleNeedsOnlyAURLAndAToken(t *testing.T) {
	dir := testenv.NodeProject(t, "fixtures/examples/node")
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
