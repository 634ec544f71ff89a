package mcpapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	// groupLabel marks the boxes that tools may use.
	groupLabel    = "mcp"
	defaultGroup  = "default"
	maxBootHeader = 48 << 10
)

// scope says which tools a request gets. Each has fewer than the one before.
type scope int

const (
	manyBoxes scope = iota
	oneBox          // named in the URL, by the bearer of an API token
	boxToken
)

// agent is a model's request, with what a person has let it have.
type agent struct {
	*Door
	// ctx ends with the request, its token, or its cancellation. The SDK's own outlasts them.
	ctx     context.Context
	caller  service.Caller
	through string
	scope   scope
	box     string               // unless the scope is manyBoxes
	boot    protocol.BootRequest // for each new box, with its group's label
	decoded func()               // lets the token's next large request be read
}

type agentKey struct{}

func agentOf(ctx context.Context) *agent { return ctx.Value(agentKey{}).(*agent) }

// takeBoot reads what the person has chosen for new boxes. Other choices make another group, or a model could use the
// network and mounts that were meant for another.
func (a *agent) takeBoot(header string) error {
	const remedy = "give " + protocol.HeaderMCPBoot + " the fields of box.boot as JSON, without name, holder, reuse and noWait"
	if header != "" && a.scope != manyBoxes {
		return protocol.Errorf(protocol.CodeInvalidRequest, "leave it out", "%s is for new boxes, and the tools of one box boot none", protocol.HeaderMCPBoot)
	} else if len(header) > maxBootHeader {
		return protocol.Errorf(protocol.CodeRequestTooLarge, "give the boxes fewer or shorter settings", "%s may have %d KiB", protocol.HeaderMCPBoot, maxBootHeader>>10)
	}
	if err := (service.Op{Name: protocol.OpBoxBoot}).Decode([]byte(header), &a.boot); err != nil {
		return protocol.Errorf(protocol.CodeInvalidRequest, remedy, "%s: %s", protocol.HeaderMCPBoot, service.Coded(err).Message)
	}
	if b := a.boot; b.Name != "" || b.Holder != "" || b.Reuse || b.NoWait {
		return protocol.Errorf(protocol.CodeInvalidRequest, remedy, "%s describes every box, and cannot name one or attach to it", protocol.HeaderMCPBoot)
	}
	labels := map[string]string{}
	maps.Copy(labels, a.boot.Labels)
	labels[groupLabel] = cmp.Or(labels[groupLabel], groupOf(a.boot))
	a.boot.Labels = labels
	return nil
}

func groupOf(boot protocol.BootRequest) string {
	// An upload is new each time, and values may be private.
	names := make([]string, len(boot.Env))
	for i, pair := range boot.Env {
		names[i], _, _ = strings.Cut(pair, "=")
	}
	boot.Env, boot.Upload = names, ""
	encoded, _ := service.Encode(boot) // it was JSON
	if string(encoded) == "{}" {
		return defaultGroup
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

func (a *agent) group() string { return a.boot.Labels[groupLabel] }

func (a *agent) inGroup(box protocol.Box) bool {
	return box.Owner == a.caller.Actor && box.Labels[groupLabel] == a.group()
}

// target is the argument that names a box. The tools of one box lack it.
type target struct {
	Box string `json:"box" jsonschema:"The box's name or id."`
}

// reached is a box that the tools may use. From then on it is named by its id, as a name can move on.
type reached struct {
	protocol.Box
	timeoutMs int64
}

func (a *agent) reach(ctx context.Context, ref string) (reached, error) {
	box, timeoutMs, err := a.service.BoxWithTimeout(ctx, a.caller, cmp.Or(a.box, ref))
	code := protocol.CodeOf(err)
	if a.scope == manyBoxes && (err == nil && !a.inGroup(box) || code == protocol.CodeBoxNotFound || code == protocol.CodeBoxAmbiguous) {
		return reached{}, protocol.Errorf(protocol.CodeBoxNotFound, "sandbox_list gives the ids of those that you can use, and sandbox_create makes one",
			"no box of these tools has the name or id %.70q", ref)
	}
	return reached{box, timeoutMs}, err
}

// enter is reach for a tool that sees what is in the box, and would so see a secret that has no host.
func (a *agent) enter(ctx context.Context, ref string) (reached, error) {
	box, err := a.reach(ctx, ref)
	if err != nil || len(box.Secrets) == 0 {
		return box, err
	}
	secrets, err := a.service.SecretsOf(ctx, box.ID)
	for _, secret := range secrets {
		if len(secret.Hosts) == 0 {
			return reached{}, wouldRead(secret.Name)
		}
	}
	return box, err
}

func wouldRead(secret string) error {
	return protocol.Errorf(protocol.CodeForbidden, "a person can bind it to its host with `berth secret set --host`, so that boxes have only a placeholder",
		"the value of the secret %s could be read in the box, and no tool reads secrets", secret)
}

// newBox returns the request for a box, which starts with the files of a snapshot if one is named.
func (a *agent) newBox(ctx context.Context, snapshot string) (protocol.BootRequest, error) {
	boot := a.boot
	unbound, err := a.service.UnboundSecrets(ctx, a.caller, boot)
	if err == nil && len(unbound) > 0 {
		err = wouldRead(unbound[0])
	}
	if err == nil && snapshot != "" {
		boot.Upload = ""
		boot.From, err = a.reachSnapshot(ctx, snapshot)
	}
	return boot, err
}

// reachSnapshot returns the id of one that was taken of a box which the tools may enter.
func (a *agent) reachSnapshot(ctx context.Context, ref string) (string, error) {
	for r := (protocol.SnapshotListRequest{}); ; {
		page, err := a.service.ListSnapshots(ctx, a.caller, r)
		if err != nil {
			return "", err
		}
		for _, snapshot := range page.Snapshots {
			if snapshot.ID != ref && snapshot.Name != ref {
				continue
			}
			if _, err := a.enter(ctx, snapshot.Box); protocol.CodeOf(err) != protocol.CodeBoxNotFound {
				return snapshot.ID, err
			}
		}
		if r.After = page.Next; r.After == 0 {
			return "", protocol.Errorf(protocol.CodeSnapshotNotFound, "sandbox_snapshot takes one", "no box of these tools has a snapshot with the name or id %.70q", ref)
		}
	}
}
