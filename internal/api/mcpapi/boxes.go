package mcpapi

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	// usualTTL is a box's lifetime, unless the person has chosen another.
	usualTTL = 24 * time.Hour
	// maxListed bounds each list that a tool gives.
	maxListed = 100
)

func addBoxTools(t toolbox) {
	offer(t, about{"sandbox_create", "Create a box", adds, manyBoxes,
		"Boot a new box, and answer once it takes commands. It gets the network, folders and limits that a person has chosen for these tools."}, (*agent).create)
	offer(t, about{"sandbox_list", "List boxes", reads, manyBoxes, "List the live boxes that these tools can use, oldest first."}, (*agent).list)
	offer(t, about{"sandbox_show", "Describe a box", reads, boxToken,
		"Give a box's state, lifetime, limits, mounts, running commands, and the hosts that it may reach."}, (*agent).show)
	offer(t, about{"sandbox_why", "Explain a box", reads, boxToken,
		"Say why a box is running, paused or ended and what happens to it next, and which hosts it was denied. Use it when a box is gone or a download fails."}, (*agent).why)
	offer(t, about{"sandbox_pause", "Pause a box", settles, manyBoxes, "Freeze a box's processes. A later command or file tool wakes it."}, power(protocol.OpBoxPause))
	offer(t, about{"sandbox_resume", "Resume a box", settles, manyBoxes, "Wake a box that is paused or asleep."}, power(protocol.OpBoxResume))
	offer(t, about{"sandbox_snapshot", "Snapshot a box", adds, manyBoxes,
		"Keep a copy of a box's files for 30 days, from which sandbox_create can start others. Processes are not kept."}, (*agent).snapshot)
	offer(t, about{"sandbox_fork", "Fork a box", adds, manyBoxes,
		"Boot a new box with the settings and present files of another, as for trying two approaches. Processes are not copied, and mounted folders are shared."}, (*agent).fork)
	offer(t, about{"sandbox_remove", "Remove a box", destroys, manyBoxes,
		"Destroy a box with its processes and files. For a while, a person can still bring back a /workspace that had changed."}, (*agent).remove)
}

type briefBox struct {
	ID        string            `json:"id"`
	Name      string            `json:"name,omitempty"`
	State     protocol.BoxState `json:"state" jsonschema:"booting, running, paused, asleep, removing, removed, failed, gone or unknown."`
	ExpiresAt *time.Time        `json:"expiresAt,omitempty" jsonschema:"When it is removed. Absent for never."`
}

func briefOf(box protocol.Box) briefBox { return briefBox{box.ID, box.Name, box.State, box.ExpiresAt} }

type wholeBox struct {
	briefBox
	CPUs     float64          `json:"cpus,omitzero"`
	MemoryMB int64            `json:"memoryMb,omitzero"`
	Allowed  []string         `json:"allowedHosts" jsonschema:"With none it has no network."`
	Mounts   []protocol.Mount `json:"mounts,omitempty" jsonschema:"Folders of the host. A change in one that is not read-only is a change on the host."`
	Secrets  []string         `json:"secrets,omitempty" jsonschema:"Variables whose placeholders are replaced in requests to their hosts."`
	Execs    []string         `json:"execs,omitempty" jsonschema:"The ids of the commands that have not ended."`
	Notes    []string         `json:"notes,omitempty"`
}

func (a *agent) describe(ctx context.Context, box protocol.Box) (wholeBox, error) {
	whole := wholeBox{briefOf(box), box.CPUs, box.MemoryMB, nil, box.Mounts, box.Secrets, box.Execs, box.Notes}
	network, err := invoke[protocol.EgressRules](ctx, a, protocol.OpEgressList, protocol.BoxRequest{Box: box.ID})
	for _, rule := range network.Rules {
		if rule.Allow {
			whole.Allowed = append(whole.Allowed, rule.Host)
		}
	}
	return whole, err
}

// invoke carries out an operation of the table.
func invoke[Answer any](ctx context.Context, a *agent, name string, request any) (answer Answer, _ error) {
	encoded, err := service.Encode(request)
	if err != nil {
		return answer, err
	}
	table := service.Table()
	value, err := table[slices.IndexFunc(table, func(op service.Op) bool { return op.Name == name })].Invoke(ctx, a.service, a.caller, encoded)
	answer, _ = value.(Answer)
	return answer, err
}

type createInput struct {
	Name       string `json:"name,omitempty" jsonschema:"Unique among live boxes. Without one, use the id."`
	Snapshot   string `json:"snapshot,omitempty" jsonschema:"Start with the files of this snapshot."`
	TTLSeconds int64  `json:"ttlSeconds,omitzero" jsonschema:"Remove it sooner than usual, which is after 24 hours unless a person has chosen otherwise."`
}

func (a *agent) create(ctx context.Context, in createInput) (wholeBox, error) {
	most := usualTTL
	if a.boot.TTLMs > 0 {
		most = time.Duration(a.boot.TTLMs) * time.Millisecond
	}
	ttl, err := seconds("ttlSeconds", in.TTLSeconds, most)
	if err != nil {
		return wholeBox{}, err
	}
	boot, err := a.newBox(ctx, in.Snapshot)
	if err != nil {
		return wholeBox{}, err
	}
	if boot.Name = in.Name; ttl > 0 {
		boot.TTLMs = ttl.Milliseconds()
	}
	box, err := a.service.Boot(ctx, a.caller, boot)
	if err != nil {
		return wholeBox{}, err
	}
	return a.describe(ctx, box)
}

type listInput struct {
	Offset uint32 `json:"offset,omitzero" jsonschema:"How many to pass over."`
}

type boxList struct {
	Boxes []briefBox `json:"boxes"`
	Note  string     `json:"note,omitempty"`
}

// pageOf returns those from an offset on that a tool gives, with a note if there are more.
func pageOf[T any](all []T, offset uint32, most int) ([]T, string) {
	from := int(min(int64(offset), int64(len(all))))
	if to := from + most; to < len(all) {
		return all[from:to], fmt.Sprintf("Cut: these are %d of %d. Call again with offset %d for more.", most, len(all), to)
	}
	return all[from:], ""
}

func (a *agent) list(ctx context.Context, in listInput) (list boxList, _ error) {
	for r := (protocol.BoxListRequest{Labels: map[string]string{groupLabel: a.group()}}); ; {
		page, err := a.service.ListBoxes(ctx, a.caller, r)
		for _, box := range page.Boxes {
			if a.inGroup(box) {
				list.Boxes = append(list.Boxes, briefOf(box))
			}
		}
		if r.After = page.Next; err != nil || r.After == 0 {
			list.Boxes, list.Note = pageOf(list.Boxes, in.Offset, maxListed)
			return list, err
		}
	}
}

func (a *agent) show(ctx context.Context, in target) (wholeBox, error) {
	box, err := a.reach(ctx, in.Box)
	if err != nil {
		return wholeBox{}, err
	}
	return a.describe(ctx, box.Box)
}

type explanation struct {
	State   protocol.BoxState `json:"state"`
	Reasons []string          `json:"reasons"`
	Denied  []denial          `json:"denied,omitempty" jsonschema:"Hosts that it has tried, and still may not reach."`
	Note    string            `json:"note,omitempty"`
}

type denial struct {
	Host   string `json:"host"`
	Remedy string `json:"remedy" jsonschema:"The command by which a person can allow it."`
}

func (a *agent) why(ctx context.Context, in target) (out explanation, _ error) {
	box, err := a.reach(ctx, in.Box)
	if err != nil {
		return out, err
	}
	why, err := a.service.Why(ctx, a.caller, protocol.BoxRequest{Box: box.ID})
	if err != nil {
		return out, err
	}
	out.State = why.State
	for _, reason := range why.Reasons {
		out.Reasons = append(out.Reasons, reason.Text)
	}
	tried, err := invoke[protocol.EgressLog](ctx, a, protocol.OpEgressLog, protocol.EgressLogRequest{Box: box.ID})
	for _, entry := range tried.Entries {
		if entry.Remedy != "" {
			out.Denied = append(out.Denied, denial{entry.Host, entry.Remedy})
		}
	}
	if all := len(out.Denied); all > maxListed {
		out.Denied = out.Denied[all-maxListed:]
		out.Note = fmt.Sprintf("Cut: these are the latest %d of %d denials. A person can see all with `berth egress log`.", maxListed, all)
	}
	return out, err
}

func power(op string) func(*agent, context.Context, target) (briefBox, error) {
	return func(a *agent, ctx context.Context, in target) (briefBox, error) {
		box, err := a.reach(ctx, in.Box)
		if err == nil {
			box.Box, err = invoke[protocol.Box](ctx, a, op, protocol.BoxRequest{Box: box.ID})
		}
		return briefOf(box.Box), err
	}
}

type takenSnapshot struct {
	Snapshot  string     `json:"snapshot" jsonschema:"Its id, for sandbox_create."`
	ExpiresAt *time.Time `json:"expiresAt,omitempty"`
}

func (a *agent) snapshot(ctx context.Context, in target) (takenSnapshot, error) {
	box, err := a.enter(ctx, in.Box)
	if err != nil {
		return takenSnapshot{}, err
	}
	taken, err := a.service.Snapshot(ctx, a.caller, protocol.SnapshotRequest{Box: box.ID})
	return takenSnapshot{taken.ID, taken.ExpiresAt}, err
}

type forkInput struct {
	target
	Name string `json:"name,omitempty" jsonschema:"Of the new box."`
}

func (a *agent) fork(ctx context.Context, in forkInput) (wholeBox, error) {
	box, err := a.enter(ctx, in.Box)
	if err == nil {
		box.Box, err = a.service.Fork(ctx, a.caller, protocol.ForkRequest{Box: box.ID, Name: in.Name})
	}
	if err != nil {
		return wholeBox{}, err
	}
	return a.describe(ctx, box.Box)
}

func (a *agent) remove(ctx context.Context, in target) (briefBox, error) {
	box, err := a.reach(ctx, in.Box)
	if err == nil {
		box.Box, err = a.service.Remove(ctx, a.caller, protocol.RemoveRequest{Box: box.ID})
	}
	return briefOf(box.Box), err
}
