//go:build amd64 || arm64

package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/unixsock"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

const (
	maxHostname = 64
	// maxSharedMemory is the size of /dev/shm, unless half the box's memory is less.
	maxSharedMemory = 1 << 30
	// dyingLimit is how long a guest that has hung up may take to end.
	dyingLimit = 2 * time.Second

	signalPauseNote = "this box is paused by signals, because there is no cgroup to freeze it with"
)

func (p *local) Boot(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	b, ok := p.box(spec.Ref)
	if !ok {
		return provider.Instance{}, protocol.Errorf(protocol.CodeInvalidRequest,
			fmt.Sprintf("use up to %d letters and digits", maxRefPart), "the box's id, installation or incarnation is malformed")
	}
	unlock, err := p.locks.Lock(ctx, b)
	if err != nil {
		return provider.Instance{}, err
	}
	defer unlock()

	r, err := b.adopt(ctx)
	isNew := errors.Is(err, provider.ErrNoBox)
	if isNew || errors.Is(err, provider.ErrAsleep) {
		earlier := b.image()
		if r, err = p.start(ctx, b, spec); err == nil {
			err = p.prepare(ctx, b, spec, r)
		}
		if err != nil {
			p.log.Warn("a box did not boot", "box", spec.Box, "error", err)
			p.cleanUp(b, isNew)
			_ = b.setImage(earlier) // which the next boot does too
			err = explain(err)
		} else if !isNew && SavedImage(earlier) != SavedImage(spec.Image) {
			p.dropOldSystems(ctx, b, earlier)
		}
	} else if err == nil {
		err = p.prepare(ctx, b, spec, r)
	}
	if err != nil {
		return provider.Instance{}, err
	}
	return provider.Instance{Boot: r.Boot, Image: b.image(), Notes: r.Notes}, nil
}

// adopt resumes a box that has a guest, and returns once that answers.
func (b box) adopt(ctx context.Context) (run, error) {
	r, err := b.lastRun()
	if err != nil {
		return r, err
	}
	guest, err := r.Process.open()
	if err != nil {
		return r, err
	}
	defer guest.Close()
	if exists(b.path(seedingFile)) {
		return r, provider.ErrAsleep
	}
	if err = b.setPaused(ctx, r, false); err == nil {
		_, err = b.guest().Hello(ctx)
	}
	if err == nil {
		return r, nil
	}
	// A guest whose server died before sending its plan is on its way out. One that is only slow keeps its processes.
	dying, cancel := context.WithTimeout(ctx, dyingLimit)
	defer cancel()
	if guest.wait(dying) == nil {
		return r, provider.ErrAsleep
	}
	return r, err
}

// cleanUp undoes a failed start, even though its context may have ended. A box that had files before keeps them.
func (p *local) cleanUp(b box, isNew bool) {
	ctx, cancel := context.WithTimeout(context.Background(), abortLimit)
	defer cancel()
	undo := b.stop
	if isNew {
		undo = func(ctx context.Context) error { return p.remove(ctx, b) }
	}
	if err := undo(ctx); err != nil {
		p.log.Warn("a failed boot could not be undone, and is left for the box's removal", "error", err)
	}
}

// start gives a box that has no processes a new run.
func (p *local) start(ctx context.Context, b box, spec provider.Spec) (run, error) {
	if spec.Hostname == "" {
		spec.Hostname = spec.Box
	}
	if err := errors.Join(checkKernel(), p.checkSpec(spec)); err != nil {
		return run{}, err
	}
	if spec.Dir == "/workspace" || spec.User != "" && spec.Dir == confine.UserHome {
		spec.Dir = ""
	}
	mounts, err := p.planMounts(spec)
	if err != nil {
		return run{}, err
	}
	ids, err := p.ids()
	if err != nil {
		return run{}, err
	}
	if spec.User != "" && !ids.hasRange() {
		return run{}, errOnlyRoot
	}
	r := run{Boot: strings.ToLower(rand.Text()[:16])}
	if r.Guest, r.Base, err = p.sharedFiles(ids); err != nil {
		return run{}, err
	}
	if err := b.stop(ctx); err != nil {
		return run{}, err
	}
	_ = unix.Unlink(b.path(namesFile)) // or the last run's names count against this one's limit
	seeding, err := p.beginSeeding(ctx, b, spec, ids)
	if err != nil {
		return run{}, err
	}
	defer seeding.abandon()
	crashpoint.Reach("local.boot.folder")

	r.Cgroups = p.cgroups().Group("berth-" + spec.Box + "-" + r.Boot)
	if !r.Cgroups.CanFreeze() {
		r.Notes = []string{signalPauseNote}
	}
	if err := b.record(r); err != nil {
		return run{}, err
	}
	crashpoint.Reach("local.boot.recorded")
	if err := r.Cgroups.CreateForGuest(); err != nil {
		return run{}, confine.Fail(confine.StepCgroups, "create the box's cgroup", err)
	}
	crashpoint.Reach("local.boot.cgroups")

	// Making namespaces takes longer than this, so it costs the boot little.
	created := make(chan error, 1)
	go func(group cgroup.Group) {
		limits := cgroup.Limits{MemoryBytes: spec.MemoryBytes, CPUs: spec.CPUs, Processes: p.maxProcesses}
		created <- confine.Fail(confine.StepCgroups, "create the box's cgroup", group.CreateForCommands(limits, ids.rootUID(), ids.rootGID()))
	}(r.Cgroups)
	guest, err := b.launchGuest(spec.Box, r)
	cgroupErr := <-created
	if err != nil {
		return run{}, err
	}
	defer guest.release()
	if cgroupErr != nil {
		guest.abort()
		return run{}, cgroupErr
	}
	crashpoint.Reach("local.boot.launched")
	if r, err = p.build(ctx, seeding, spec, mounts, r, guest, ids); err != nil {
		guest.abort()
		return run{}, err
	}
	crashpoint.Reach("local.boot.built")
	return r, nil
}

func (p *local) checkSpec(spec provider.Spec) error {
	if len(spec.Hostname) > maxHostname || !providerkit.IsPlain(spec.Hostname, "-_.") {
		return protocol.Errorf(protocol.CodeInvalidRequest,
			fmt.Sprintf("use up to %d letters, digits, dots and hyphens", maxHostname), "the box's host name is malformed")
	}
	if spec.Seed.Archive != "" && spec.Seed.Saved != "" {
		return protocol.Errorf(protocol.CodeInvalidRequest, "choose one", "a box cannot start from both a copy and a snapshot")
	}
	if spec.User != "" && spec.User != protocol.OrdinaryUser {
		return protocol.Errorf(protocol.CodeInvalidRequest, "choose root or user", "a box cannot be booted for that user")
	}
	return checkLimits(spec, p.cgroups().Has)
}

func (b box) makeFilesFolder(ids idMap) error {
	if err := os.Mkdir(b.path(filesFolder), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The guest starts here before its ids are mapped. It is the folder above that keeps other users out.
	return errors.Join(os.Chmod(b.path(filesFolder), 0o711), os.Chown(b.path(filesFolder), ids.rootUID(), ids.rootGID()))
}

// launchGuest makes the socket first, so that a call can never come too early: it waits in the queue.
func (b box) launchGuest(id string, r run) (*child, error) {
	listener, err := unixsock.Listen(b.path(socketFile))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	l := launch{
		dir: b.path(filesFolder), program: filepath.Join(toProviderDir, guestsFolder, r.Guest), log: b.path(logFile), id: id,
		namespaces: boxNamespaces,
	}
	if l.listener, err = listener.File(); err != nil {
		return nil, err
	}
	defer l.listener.Close()
	if l.cgroup, err = r.Cgroups.OpenForGuest(); err != nil {
		return nil, confine.Fail(confine.StepCgroups, "open the box's cgroup", err)
	}
	defer l.cgroup.Close()
	return l.start()
}

// build records the guest, and only then sends the plan that lets it outlive the server.
func (p *local) build(ctx context.Context, seeding *seeding, spec provider.Spec, mounts []confine.Mount, r run, guest *child, ids idMap) (_ run, err error) {
	b := seeding.box
	if r.Process, err = identify(guest.pid); err != nil {
		return r, err
	}
	idNotes, err := ids.apply(ctx, guest.pid)
	if err != nil {
		return r, err
	}
	if spec.User != "" && len(idNotes) > 0 {
		return r, errOnlyRoot
	}
	plan := &confine.Plan{
		Boot: r.Boot, Hostname: spec.Hostname, Base: filepath.Join(toProviderDir, basesFolder, r.Base),
		SharedMemoryBytes: maxSharedMemory, MustDropGroups: ids.asRoot,
		Mounts: mounts, Waking: seeding.waking, User: spec.User != "", Seeded: seeding.seed.Archive != "",
	}
	if spec.Dir != "" {
		plan.Dir = []byte(filepath.Clean(spec.Dir))
	}
	defer plan.Close()
	if err := p.planSystem(ctx, b, spec, plan); err != nil {
		return r, err
	}
	plan.Hide = p.hiddenWithin(plan.Layers)
	if spec.MemoryBytes != 0 {
		plan.SharedMemoryBytes = min(maxSharedMemory, spec.MemoryBytes/2)
	}
	r.Notes = append(r.Notes, idNotes...)
	if ids.asRoot {
		notes, err := p.lendMounts(plan.Mounts, r.Guest, ids)
		if err != nil {
			return r, explainPlace(err, plan)
		}
		r.Notes = slices.Concat(r.Notes, mapOwners(plan.Layers, guest.pid), notes)
	}
	if err := p.planCgroups(plan, r.Cgroups, guest.pid); err != nil {
		return r, confine.Fail(confine.StepCgroups, "use the box's cgroup", err)
	}
	if err := b.record(r); err != nil {
		return r, err
	}
	crashpoint.Reach("local.boot.identified")

	// An archive can go on being unpacked, unless the guest has to make something in the workspace too.
	if spec.Seed.Archive == "" || len(mounts) > 0 || spec.Dir != "" || plan.User {
		if err := seeding.wait(); err != nil {
			return r, err
		}
	}
	report, err := guest.carryOut(ctx, plan)
	if err != nil {
		return r, explainPlace(err, plan)
	}
	if len(report.Notes) > 0 {
		r.Notes = slices.Concat(r.Notes, report.Notes)
		if err := b.record(r); err != nil {
			return r, err
		}
	}
	return r, seeding.finish(ctx, report.Placeholders)
}

func (p *local) planCgroups(plan *confine.Plan, group cgroup.Group, guestPID int) error {
	plan.Cgroup = group.Commands()
	if !group.Has(cgroup.Processes) {
		plan.ProcessLimit = uint64(p.maxProcesses)
	}
	tasks, err := group.OpenTasks()
	for _, fd := range tasks {
		plan.Tasks = append(plan.Tasks, confine.Descriptor(fd))
	}
	if err == nil && group.Has(cgroup.Memory) {
		var fd int
		if fd, err = group.OpenMemoryEvents(); err == nil {
			plan.MemoryEvents = confine.Descriptor(fd)
		}
	}
	return errors.Join(err, group.AddGuest(guestPID))
}
