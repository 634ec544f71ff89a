package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) nodeCommand() *cobra.Command {
	node := &cobra.Command{
		Use:     "node",
		Short:   "Invite, list, drain and remove the nodes of a fleet",
		Example: "  berth node invite --role worker\n  berth node ls\n  berth node drain w1\n  berth node remove w1",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	node.AddCommand(a.nodeInviteCommand(), &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the nodes",
		Long:    "List the nodes. ROOM says what the boxes with processes take of each bound that a node has.",
		Example: "  berth node ls",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			nodes, err := c.Nodes(ctx)
			if err != nil {
				return err
			}
			return a.answer(nodes, func() error { return a.printNodes(nodes) })
		}),
	}, a.nodeDrainCommand(), a.nodeRemoveCommand())
	return node
}

func onLoopback(joinURL string) bool {
	parsed, err := url.Parse(joinURL)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(parsed.Hostname())
	return address.IsLoopback() || parsed.Hostname() == "localhost"
}

func (a *app) nodeInviteCommand() *cobra.Command {
	var r protocol.InviteNodeRequest
	command := &cobra.Command{
		Use:   "invite --role ROLE",
		Short: "Print a URL with which one machine can join",
		Long: `Print a URL with which one machine can join the fleet. It is a secret, and is shown this once.

  server  hosts boxes, holds a copy of the log and its keys, and may lead
  worker  only hosts boxes, and only dials out`,
		Example: "  berth node invite --role worker\n  berth node invite --role server --ttl 10m",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			invitation, err := c.InviteNode(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(invitation, func() error {
				_ = a.err.linef("On the new %s, run `berth serve --join URL` with this URL. It works once, and expires: %s.", invitation.Role, a.err.time(invitation.ExpiresAt))
				if onLoopback(invitation.JoinURL) {
					_ = a.err.linef("note: only this machine can reach that address. For another, stop the server, start it with `berth serve --fleet-listen HOST:PORT`, and invite again")
				}
				return a.out.linef("%s", invitation.JoinURL)
			})
		}),
	}
	command.Flags().StringVar((*string)(&r.Role), "role", "", "the `ROLE`: server or worker")
	command.Flags().Var(parsed[int64]{&r.TTLMs, parseMillis}, "ttl", "let it be used for `DURATION`, 7d at most (default 1h)")
	_ = command.MarkFlagRequired("role") // these fail only for an unknown flag
	_ = command.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"server", "worker"}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (a *app) printNodes(nodes []protocol.Node) error {
	rows := make([][]string, len(nodes))
	for i, node := range nodes {
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
			labels = append(labels, key+"="+node.Labels[key])
		}
		rows[i] = []string{
			node.Name, string(node.Role), map[bool]string{true: "yes", false: "-"}[node.Leader], string(node.State), strconv.Itoa(node.Boxes),
			cmp.Or(roomText(node.Providers), "-"), cmp.Or(strings.Join(labels, ","), "-"), cmp.Or(node.Version, "-"), cmp.Or(node.Address, "-"),
		}
	}
	return a.out.table([]string{"NAME", "ROLE", "LEADS", "STATE", "BOXES", "ROOM", "LABELS", "VERSION", "ADDRESS"}, rows)
}

func roomText(providers map[string]protocol.Room) string {
	var all []string
	for _, id := range slices.Sorted(maps.Keys(providers)) {
		var bounds []string
		add := func(used, bound float64, unit string) {
			if bound != 0 {
				bounds = append(bounds, fmt.Sprintf("%.10g/%.10g %s", used, bound, unit))
			}
		}
		room := providers[id]
		add(float64(room.Used.Boxes), float64(room.Capacity.Boxes), "boxes")
		add(float64(room.Used.MemoryMB), float64(room.Capacity.MemoryMB), "MiB")
		add(room.Used.CPUs, room.Capacity.CPUs, "cpus")
		if len(bounds) > 0 || room.Used.Boxes > 0 || len(providers) == 1 { // every node offers the clouds
			all = append(all, id+": "+cmp.Or(strings.Join(bounds, ", "), "no bound"))
		}
	}
	return strings.Join(all, "; ")
}

func (a *app) nodeDrainCommand() *cobra.Command {
	var r protocol.DrainNodeRequest
	command := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's boxes and saved files to other nodes",
		Long: `Place no more boxes on a node, move those that it has to others, and wait for that. Each box is put to sleep, which ends
its commands, is copied, and is woken if it was running. It keeps its id, name, files, holders and ports.
It fails if anything has to stay, and says why. The drain goes on if this command is interrupted.`,
		Example: "  berth node drain w1\n  berth node drain w1 --cancel",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Node = args[0]
			node, err := a.drain(ctx, c, r)
			if err != nil {
				return err
			}
			if err := a.answer(node, func() error { return a.printDrain(node) }); err != nil || node.Drain == nil || node.Drain.Pending+node.Drain.Staying == 0 {
				return err
			}
			if node.State == protocol.NodeSilent {
				return protocol.Errorf(protocol.CodeNodeSilent, "the drain goes on when it returns; `berth node remove --force` gives up what it has", "node %s is silent", node.Name)
			}
			return protocol.Errorf(protocol.CodeNodeInUse, "see to those and drain it again, or end the drain with --cancel", "node %s keeps the files of %d of its boxes", node.Name, node.Drain.Staying)
		}),
	}
	command.Flags().BoolVar(&r.Cancel, "cancel", false, "let it take boxes again; moves that are under way are finished")
	return command
}

func (a *app) drain(ctx context.Context, c *client.Client, r protocol.DrainNodeRequest) (protocol.Node, error) {
	defer a.err.busy("draining " + r.Node)()
	node, err := c.DrainNode(a.keyed(ctx, ""), r)
	for err == nil && node.State == protocol.NodeDraining && node.Drain.Pending > 0 {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return node, ctx.Err()
		}
		var nodes []protocol.Node
		nodes, err = c.Nodes(ctx)
		node = protocol.Node{Name: r.Node, State: protocol.NodeRemoved}
		if i := slices.IndexFunc(nodes, func(n protocol.Node) bool { return n.Name == r.Node }); i >= 0 {
			node = nodes[i]
		}
	}
	return node, err
}

func (a *app) printDrain(node protocol.Node) (err error) {
	switch {
	case node.Drain == nil:
		return a.out.linef("node %s is %s", node.Name, node.State)
	case node.Drain.Pending+node.Drain.Staying == 0:
		return a.out.linef("node %s is drained", node.Name)
	}
	for _, stay := range node.Drain.Stays {
		err = a.out.linef("%s stays: %s; %s", cmp.Or(stay.Name, stay.Box), stay.Error.Message, stay.Error.Remedy)
	}
	return err
}

func (a *app) nodeRemoveCommand() *cobra.Command {
	var r protocol.RemoveNodeRequest
	command := &cobra.Command{
		Use:     "remove NODE",
		Aliases: []string{"rm"},
		Short:   "Take a node out of the fleet for good",
		Long:    "Take a node that has no boxes and no saved files out of the fleet for good. Its name is never used again.",
		Example: "  berth node remove w1\n  berth node remove w2 --force",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Node = args[0]
			node, err := c.RemoveNode(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(node, func() error { return a.out.linef("node %s is %s", node.Name, node.State) })
		}),
	}
	command.Flags().BoolVar(&r.Force, "force", false, "give up the boxes and saved files of a silent node, which cannot be undone")
	return command
}
