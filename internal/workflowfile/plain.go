package workflowfile

import (
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/yamldoc"
)

var plainGrammar = sync.OnceValue(func() *yamldoc.Shape {
	box := yamldoc.Mapping(
		yamldoc.Key("use", someText("a box's name or id"), "A box that is there already, and outlives the run."),
		yamldoc.Key("from", someText("a snapshot's name or id"), "The box starts with the files of this snapshot."),
	)
	box.Wants = "{} for a new box, {from: SNAPSHOT} or {use: BOX}"
	advice := map[string]string{}
	for _, key := range []string{"provider", "ref", "copy", "tools", "mounts", "network", "env", "limits", "config", "policy", "extraPorts"} {
		advice[key] = "here a person sets what boxes get; write " + box.Wants
	}
	return newGrammar(orNothing(advising(box, advice)))
})

// ParsePlain reads a workflow whose author may not describe boxes: each is new, new from a snapshot, or used. So it reads
// nothing of this machine. Its errors are those of Load.
func ParsePlain(text []byte) (File, error) {
	return parse("workflow", text, plainGrammar(), func(r *yamldoc.Report, boxes *yamldoc.Node, into *File) error {
		into.Workflow.Boxes = map[string]protocol.WorkflowBox{}
		for _, e := range boxes.Pairs() {
			use, from := e.Value.Get("use"), e.Value.Get("from")
			if use == nil {
				into.Workflow.Boxes[e.Key] = protocol.WorkflowBox{Boot: &protocol.BootRequest{From: from.String()}}
				continue
			}
			if into.Workflow.Boxes[e.Key] = (protocol.WorkflowBox{Use: use.Text}); from != nil {
				r.Fail("boxes."+e.Key+".from", from.Line, "a box that is there already has its files; keep one of use and from")
			}
		}
		return nil
	})
}
