package mcpapi

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// No tool approves, builds or swaps: those are a person's.
func addEnvironmentTools(t toolbox) {
	offer(t, about{"sandbox_propose_environment", "Propose a lasting tool", settles, boxToken,
		"Propose Dockerfile lines (RUN, ENV and WORKDIR) that would install something into the box's system for good, if the box is from an image. Nothing runs now: " +
			"tell the person, who can read and approve them with `berth env approve` and then rebuild the box. The lines run as root, " +
			"with the box's network, and without its workspace; install under /usr/local or /opt, not in a home."}, (*agent).propose)
}

type proposalInput struct {
	target
	Name string `json:"name" jsonschema:"Lower-case, such as ffmpeg. It replaces an earlier proposal with that name."`
	Text string `json:"text" jsonschema:"The lines, with a comment that says why they are needed."`
}

type blockList struct {
	Blocks []block `json:"blocks"`
}

type block struct {
	Name   string `json:"name"`
	Status string `json:"status" jsonschema:"proposed, pending rebuild, applied or pending removal."`
}

func (a *agent) propose(ctx context.Context, in proposalInput) (list blockList, _ error) {
	box, err := a.reach(ctx, in.Box)
	if err != nil {
		return list, err
	}
	env, err := a.service.ProposeBlock(ctx, a.caller, protocol.ProposeRequest{Box: box.ID, Name: in.Name, Text: in.Text})
	for _, each := range env.Blocks {
		list.Blocks = append(list.Blocks, block{each.Name, string(each.Status)})
	}
	return list, err
}
