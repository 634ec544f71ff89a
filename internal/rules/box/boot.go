package box

import (
	"cmp"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

// DefaultProvider hosts a box that names none.
const DefaultProvider = "local"

// Boot creates a box, or with Reuse joins the live one of that name. Its request has passed CheckBoot.
type Boot struct {
	// Provider, if set, takes the place of DefaultProvider.
	Provider      string
	Request       protocol.BootRequest // without Env, Manifest and Headers
	Headers       *events.Headers
	Env, Manifest *events.Sealed
	ID            string
	// Node is the one through which the request came.
	Node string
}

// Decide implements rules.Command.
func (c Boot) Decide(v *state.View, call rules.Call) (_ rules.Decision, err error) {
	if c.Request, err = withFingerprints(v, call.Actor, c.Request); err != nil {
		return rules.Decision{}, err
	}
	r, who := c.Request, access.Of(v, call.Actor)
	if existing, ok := named(v, r.Name); ok && !existing.Leaving() && r.Reuse && existing.Owner == who.Name {
		return c.join(v, who, existing, call.Now)
	}
	spec := events.BoxBootRequested{
		Name: r.Name, Provider: r.Provider, Node: c.askedNode(), Labels: r.Labels, CPUs: r.CPUs, MemoryMB: r.MemoryMB, Env: c.Env,
		BoxSetup: events.BoxSetup{
			Fallbacks: r.Fallbacks, TimeoutMs: r.TimeoutMs, CPUTimeMs: r.CPUTimeMs, ReadOnly: r.ReadOnly, User: unlessRoot(r.User), Cwd: r.Cwd, Path: r.Path,
			Mounts: r.Mounts, IdleMs: r.IdleMs, DestroyOn: r.DestroyOn, Manifest: c.Manifest,
			Metadata: r.Metadata, Deadline: r.Deadline, AllPorts: r.AllPorts, StayPaused: r.StayPaused, Headers: c.Headers,
			Allow: r.Allow, EgressIP: r.EgressIP, Secrets: r.Secrets, Ports: r.Ports, Packages: r.Packages, NodeLabels: r.NodeLabels,
		},
	}
	if len(node.Names(v)) == 0 {
		spec.Node = cmp.Or(spec.Node, c.Node)
	}
	if r.EgressIP == "shared" {
		spec.EgressIP = ""
	}
	if r.DestroyOn != "" {
		spec.IdleMs = nil // which it overrules
	}
	var lifeErr, policyErr error
	spec.ExpiresAt, spec.LatestEnd, lifeErr = lifetime(who, call.Now, r.TTLMs, usualLifeMs(who, r.Deadline))
	spec.Policy, policyErr = normalPolicy(r.Policy)
	if err := cmp.Or(lifeErr, policyErr, checkWithinLife(r.Deadline, call.Now, spec.ExpiresAt),
		startFromImage(v, who, &spec, r), startFromUpload(v, who, &spec, r.Upload), startFromSnapshot(v, who, &spec, r.From)); err != nil {
		return rules.Decision{}, err
	}
	spec.Provider = cmp.Or(spec.Provider, c.Provider, DefaultProvider)
	payloads, err := create(v, who, c.ID, spec)
	if err != nil {
		return rules.Decision{}, err
	}
	if r.Holder != "" {
		holder := attached(r.Holder, r.LeaseMs, call.Now)
		holder.Extends = r.HolderExtends
		payloads = append(payloads, holder)
	}
	return decided(c.ID, payloads...)
}

func endOfLife(now time.Time, ttlMs int64) time.Time {
	if ttlMs <= 0 {
		return time.Time{}
	}
	return now.Add(rules.Millis(ttlMs))
}

// create returns the events of a new box, which it places unless the spec has a node.
func create(v *state.View, who access.Principal, id string, spec events.BoxBootRequested) ([]events.Payload, error) {
	const remedy = "choose another name, join that box with --reuse, or remove it with `berth rm`"
	if err := cmp.Or(checkNameIsFree(v, who, spec.Name, remedy), admit(v, who, who, mountsOfFleet(spec)), device.CheckHost(v, who.Name, spec.Provider),
		retention.CheckKeys(v, spec.Env, spec.Manifest, headerValues(spec.Headers)), checkNotMoving(v, spec.From)); err != nil {
		return nil, err
	}
	if _, taken := Boxes.Get(v, id); taken {
		return nil, protocol.Errorf(protocol.CodeUnavailable, "try again", "the id %s is taken", id)
	}
	spec.Installation = rules.Installation(v)
	fallbacks, err := placeNew(v, &spec)
	return append([]events.Payload{&spec}, fallbacks...), err
}

func checkNameIsFree(v *state.View, who access.Principal, name, remedy string) error {
	switch box, ok := named(v, name); {
	case !ok || box.Leaving():
		return nil
	case !box.Allows(who, MayShow):
		return protocol.Errorf(protocol.CodeNameInUse, "choose another name", "the name %s belongs to someone else's box", name)
	case box.Owner != who.Name:
		return protocol.Errorf(protocol.CodeNameInUse, "choose another name, or join that box with `berth attach`", "the name %s belongs to box %s of %s", name, box.ID, box.Owner)
	default:
		return protocol.Errorf(protocol.CodeNameInUse, remedy, "the name %s belongs to box %s, which is %s", name, box.ID, box.State)
	}
}

func (c Boot) join(v *state.View, who access.Principal, box Box, now time.Time) (rules.Decision, error) {
	r, has := c.Request, box.Spec
	policy, err := normalPolicy(r.Policy)
	if err = cmp.Or(err, box.require(who, MayAttach)); err != nil {
		return rules.Decision{}, err
	}
	if box.Disowned {
		return rules.Decision{}, box.NotAdopted()
	}
	if policy != nil && (has.Policy == nil || !slices.EqualFunc(policy.Grants, has.Policy.Grants, sameGrant)) {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "choose another name", "box %s does not have the policy that was asked for", box.label())
	}
	providerFits := r.Provider == "" || r.Provider == has.Provider || slices.Contains(r.Fallbacks, has.Provider)
	if !providerFits || lacks(has.Mounts, r.Mounts) || r.ReadOnly && !has.ReadOnly || looser(has.CPUs, r.CPUs) || looser(has.MemoryMB, r.MemoryMB) ||
		looser(has.TimeoutMs, r.TimeoutMs) || looser(has.CPUTimeMs, r.CPUTimeMs) || r.DestroyOn != "" && r.DestroyOn != has.DestroyOn {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "ask for what `berth show` says that it has, or choose another name",
			"box %s has another provider, other mounts, another destroy_on or looser limits than were asked for", box.label())
	}
	if lacks(has.Allow, r.Allow) || lacks(has.Secrets, r.Secrets) || lacks(has.Ports, r.Ports) || lacks(has.Packages, r.Packages) ||
		r.EgressIP != "" && r.EgressIP != cmp.Or(has.EgressIP, "shared") {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "leave those out and change the box as it runs, or choose another name",
			"box %s was not booted with all the hosts, secrets, ports, packages and the source address that were asked for", box.label())
	}
	if !hasImage(has.BoxSetup, r.Image, r.ImageUpload) {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "leave the image out, or choose another name", "box %s is not known to be from that image", box.label())
	}
	if r.User != "" && unlessRoot(r.User) != has.User {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "leave the user out, or choose another name", "box %s was booted for another user", box.label())
	}
	if r.Deadline != nil && has.Deadline == nil || c.Headers != nil || r.AllPorts != "" && r.AllPorts != has.AllPorts || r.StayPaused && !has.StayPaused {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "leave those out, or choose another name",
			"box %s cannot be given headers, a deadline, allPorts or stayPaused by joining it", box.label())
	}
	if !c.isWhereAsked(v, box) {
		return rules.Decision{}, protocol.Errorf(protocol.CodeCannotEnforce, "leave the node and the host's paths out, or choose another name",
			"box %s is on node %s, which is not one that was asked for", box.label(), has.Node)
	}
	if r.Holder != "" {
		return attach(v, who, box, r.Holder, r.LeaseMs, now)
	}
	if absence := box.Absence(v); absence != nil {
		return rules.Decision{}, absence
	}
	if box.Closing == events.TeardownDestroy {
		return rules.Decision{}, protocol.Errorf(protocol.CodeNameInUse, "keep it by attaching to it, with --as, or wait until it has gone",
			"box %s is destroyed once its commands have ended", box.label())
	}
	return want(box, events.PowerRunning)
}

func lacks[T comparable](has, asked []T) bool {
	return slices.ContainsFunc(asked, func(one T) bool { return !slices.Contains(has, one) })
}

func sameGrant(a, b events.Grant) bool {
	return a.Principal == b.Principal && slices.Equal(a.Actions, b.Actions)
}

func looser[T int64 | float64](limit, asked T) bool {
	return asked != 0 && (limit == 0 || limit > asked)
}

// Fork creates a box with the settings and files of a snapshot that was taken for that, and gives the snapshot up.
type Fork struct {
	ID, Name, Snapshot string
	DeadlineMs         int64
}

// Decide implements rules.Command.
func (c Fork) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	who := access.Of(v, call.Actor)
	snapshot, source, err := reachSnapshot(v, who, c.Snapshot, MayFork)
	if err != nil {
		return rules.Decision{}, err
	}
	spec := snapshot.forkedSpec(source, who, c.Name, call.Now)
	if c.DeadlineMs != 0 {
		if spec.Deadline == nil {
			return rules.Decision{}, invalid("deadlineMs", "give the fork one with `berth deadline`", "needs a source that has a deadline")
		}
		spec.Deadline = &events.Deadline{AfterMs: c.DeadlineMs, Then: spec.Deadline.Then}
		if err := cmp.Or(checkDeadline(spec.Deadline, minTTL), checkWithinLife(spec.Deadline, call.Now, spec.ExpiresAt)); err != nil {
			return rules.Decision{}, err
		}
	}
	payloads, err := create(v, who, c.ID, spec)
	if err != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Events: append(about(c.ID, payloads...), snapshot.drop(events.ReasonUsed)), Answer: answerBox(c.ID)}, nil
}

func (s Snapshot) forkedSpec(source Box, who access.Principal, name string, now time.Time) events.BoxBootRequested {
	spec := s.Spec
	spec.Name, spec.From, spec.Fallbacks, spec.EgressIP, spec.Packages = name, s.ID, nil, "", nil
	spec.Env, spec.Manifest, spec.Headers = source.Spec.Env, source.Spec.Manifest, source.Spec.Headers // which may have been resealed since
	spec.ExpiresAt, spec.LatestEnd, _ = lifetime(who, now, 0, s.TTLMs)
	return spec
}

// Undelete boots an ended box again from its restore point.
type Undelete protocol.UndeleteRequest

// Decide implements rules.Command.
func (c Undelete) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := Reach(v, call.Actor, c.Box, MayUndelete)
	if err != nil {
		return rules.Decision{}, err
	}
	point, err := box.FindRestorePoint(v)
	if err != nil {
		return rules.Decision{}, err
	}
	name, who, owner := cmp.Or(c.Name, box.Spec.Name), access.Of(v, call.Actor), access.Of(v, box.Owner)
	if err := cmp.Or(CheckName(name), checkNameIsFree(v, who, name, "give it a new one, with --name"), admit(v, who, owner, mountsOfFleet(box.Spec)), checkNotMoving(v, point.ID)); err != nil {
		return rules.Decision{}, err
	}
	wants := demandOf(box.Spec)
	wants.labels = nil // its files are there, whatever the node's labels have become
	if refusal := wants.placeOn(v, point.Spec.Node); refusal != nil {
		return rules.Decision{}, refusal
	}
	ttlMs := box.TTLMs
	if ttlMs != 0 { // a short one would end it again before its work could be looked at
		ttlMs = max(ttlMs, defaultTTL.Milliseconds())
	}
	undelete := &events.BoxUndeleteRequested{Name: name, From: point.ID}
	undelete.ExpiresAt, undelete.LatestEnd, _ = lifetime(owner, call.Now, 0, ttlMs)
	return decided(box.ID, undelete)
}
