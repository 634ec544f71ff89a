package box

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/node"
)

// CheckBoot refuses a request that no state would accept. It comes before anything of the request is sealed.
func CheckBoot(r protocol.BootRequest) error {
	switch {
	case r.Reuse && r.Name == "":
		return invalid("reuse", "give the name of the box to join", "needs a name")
	case r.LeaseMs != 0 && r.Holder == "":
		return invalid("the lease", "name its holder, with --as", "has no holder")
	case r.Upload != "" && r.From != "":
		return invalid("the box", "give --copy or --from", "cannot start both as a copy and from a snapshot")
	case len(r.Fallbacks) > maxFallbacks:
		return tooLarge("the request", "name fewer", "has %d fallbacks, and may have %d", len(r.Fallbacks), maxFallbacks)
	case unlessRoot(r.User) != "" && r.User != protocol.OrdinaryUser:
		return invalid("the user", "choose root or user; a command can run as any user that the box adds", "%.70q is not one that a box can be booted for", r.User)
	case r.IdleMs != nil && (*r.IdleMs < 0 || *r.IdleMs > maxTTL.Milliseconds()):
		return invalid("the idle window", "choose a duration in that range", "must be from 0 to %d days", maxTTL/day)
	}
	errs := []error{
		CheckName(r.Name), checkShape(events.Shape{CPUs: r.CPUs, MemoryMB: r.MemoryMB}), checkLabels(r.Labels), checkLabels(r.NodeLabels), checkEnv(r.Env),
		checkDuration("the time-out", r.TimeoutMs, time.Millisecond, maxTimeout), checkDuration("the processor time", r.CPUTimeMs, time.Millisecond, maxTimeout),
		checkPlaces(r), checkImage(r), checkMetadata(r.Metadata), checkDeadline(r.Deadline, minTTL),
	}
	if r.Node != "" && r.Node != protocol.ThisNode && r.Node != node.LenderName(r.Provider) {
		errs = append(errs, checkName("the node", r.Node))
	}
	if r.Holder != "" {
		errs = append(errs, checkHolder(r.Holder, r.LeaseMs))
	}
	if r.TTLMs != protocol.NoTTL {
		errs = append(errs, checkDuration("the lifetime", r.TTLMs, minTTL, maxTTL))
	}
	if r.DestroyOn != "" {
		errs = append(errs, checkEventType("destroy_on", r.DestroyOn))
	}
	return cmp.Or(errs...)
}

func checkShape(shape events.Shape) error {
	switch {
	case shape.CPUs != 0 && !(shape.CPUs >= minCPUs && shape.CPUs <= maxCPUs):
		return invalid("cpus", "leave it out for no limit", "must be from %v to %v, not %v", minCPUs, maxCPUs, shape.CPUs)
	case shape.MemoryMB != 0 && (shape.MemoryMB < minMemoryMB || shape.MemoryMB > maxMemoryMB):
		return invalid("memory", "leave it out for no limit", "must be from %d MiB to %d TiB, not %d MiB", minMemoryMB, maxMemoryMB>>20, shape.MemoryMB)
	}
	return nil
}

// checkPlaces leaves it to the provider to judge the paths of its node.
func checkPlaces(r protocol.BootRequest) error {
	if len(r.Mounts) > maxMounts || len(r.Path) > maxMounts {
		return tooLarge("the request", "mount a folder that holds several of them", "has more than %d mounts or folders for PATH", maxMounts)
	}
	var errs []error
	if r.Cwd != "" {
		errs = append(errs, checkAbsolute("cwd", r.Cwd))
	}
	for _, folder := range r.Path {
		if errs = append(errs, checkAbsolute("a folder for PATH", folder)); strings.Contains(folder, ":") {
			return invalid("a folder for PATH", "move the program to a folder without one", "has a colon: %.200q", folder)
		}
	}
	for i, mount := range r.Mounts {
		if (mount.Host == "") == (mount.LinkTo == "") || mount.At == "/" {
			return invalid("a mount", "give a path on the host, and a place below / for it", "at %.200q is incomplete, or would cover the whole box", mount.At)
		}
		if strings.TrimRight(mount.At, "/") == "/workspace" && r.Upload+r.From != "" {
			return invalid("the mount at /workspace", "mount it elsewhere, or leave --copy and --from out", "would hide the files that the box starts with")
		}
		if slices.ContainsFunc(r.Mounts[:i], func(other events.Mount) bool { return other.At == mount.At }) {
			return invalid("the box", "keep one of them", "has two mounts at %.200q", mount.At)
		}
		errs = append(errs, checkAbsolute("a mount's place", mount.At), CheckPath("a mount's source", mount.Host+mount.LinkTo))
	}
	return cmp.Or(errs...)
}

func checkAbsolute(field, path string) error {
	if !strings.HasPrefix(path, "/") || slices.Contains(strings.Split(path, "/"), "..") {
		return invalid(field, "start it with /, and leave out ..", "%.200q is not an absolute path in the box", path)
	}
	return CheckPath(field, path)
}

// CheckExec refuses a request that no state would accept. It comes before anything of the request is sealed.
func CheckExec(r protocol.ExecRequest) error {
	switch {
	case len(r.Args) == 0 || r.Args[0] == "":
		return invalid("the command", "name a program to run", "is empty")
	case len(r.Input) > maxInputBytes:
		return tooLarge("the input", "stream it with exec.start, or copy it in as a file", "has %d bytes, and a request may carry %d", len(r.Input), maxInputBytes)
	case r.Detach && r.Holder == "":
		return invalid("detach", "name the holder", "needs a holder")
	case len(r.Input) > 0 && r.StreamedInput:
		return invalid("the input", "give it one way only", "is both in the request and streamed")
	}
	var cwdErr error
	if r.Cwd != "" {
		cwdErr = CheckPath("cwd", r.Cwd)
	}
	return cmp.Or(checkStrings("the command", r.Args), checkEnv(r.Env), cwdErr, CheckUser(r.User),
		checkDuration("the time-out", r.TimeoutMs, time.Millisecond, maxTimeout))
}

// CheckUser refuses what cannot name a user in a box. No name stands for the box's own.
func CheckUser(name string) error {
	if name == "" {
		return nil
	}
	return checkName("the user", strings.TrimPrefix(name, "_"))
}

// CheckPath refuses what cannot be a path in a box.
func CheckPath(field, path string) error {
	if path == "" || len(path) > maxPathBytes || strings.ContainsRune(path, 0) {
		return invalid(field, "give a path inside the box, such as /workspace/file", "must have 1 to %d bytes and no NUL", maxPathBytes)
	}
	return nil
}

// CheckName refuses what cannot name a box or a snapshot. They need no name.
func CheckName(name string) error {
	if name == "" {
		return nil
	}
	return checkName("the name", name)
}

// plain reports whether text has only ASCII letters and digits, and after its start the extra characters.
func plain(text, extra string) bool {
	for i, c := range text {
		if alphanumeric := c < unicode.MaxASCII && (unicode.IsLetter(c) || unicode.IsDigit(c)); !alphanumeric && (i == 0 || !strings.ContainsRune(extra, c)) {
			return false
		}
	}
	return true
}

func checkName(field, name string) error {
	if name == "" || len(name) > maxNameLength || !plain(name, "_.-") {
		return invalid(field, "start with a letter or digit, and go on with those, '_', '.' or '-'", "%.70q is not a name of 1 to %d plain characters", name, maxNameLength)
	}
	return nil
}

func checkHolder(holder string, leaseMs int64) error {
	if holder == "" || len(holder) > maxHolderLength || !printable(holder) {
		return invalid("the holder", "give it a short name, with --as", "must have 1 to %d bytes of printable text", maxHolderLength)
	}
	return checkDuration("the lease", leaseMs, minLease, maxLease)
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) })
}

// checkDuration lets 0 through, which stands for the default.
func checkDuration(field string, ms int64, least, most time.Duration) error {
	if ms != 0 && (ms < least.Milliseconds() || ms > most.Milliseconds()) {
		return invalid(field, "choose a duration in that range", "must be from %v to %d days, not %d ms", least, most/day, ms)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return tooLarge("the request", "use fewer", "has %d labels, and a box may have %d", len(labels), maxLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if err := checkName("the label", key); err != nil {
			return err
		}
		if err := checkLabelValue("label "+key, labels[key]); err != nil {
			return err
		}
	}
	return nil
}

func checkLabelValue(field, value string) error {
	if len(value) > maxLabelValue || !printable(value) {
		return invalid(field, "shorten it, and leave out control characters", "may have at most %d bytes of printable text", maxLabelValue)
	}
	return nil
}

func checkEnv(env []string) error {
	for i, variable := range env {
		// The message gives only the place, since the text may be a secret.
		if strings.IndexByte(variable, '=') < 1 {
			return invalid("the environment", "write each variable as NAME=value", "has no name in entry %d", i+1)
		}
	}
	return checkStrings("the environment", env)
}

func checkStrings(field string, values []string) error {
	const remedy = "put long text in a file, or on standard input"
	if len(values) > maxStrings {
		return tooLarge(field, remedy, "has %d entries, and may have %d", len(values), maxStrings)
	}
	total := 0
	for i, value := range values {
		if len(value) >= maxStringBytes {
			return tooLarge(field, remedy, "has %d bytes in entry %d, which must stay under %d", len(value), i+1, maxStringBytes)
		}
		if strings.ContainsRune(value, 0) {
			return invalid(field, "pass binary data in a file, or on standard input", "has a NUL in entry %d", i+1)
		}
		total += len(value)
	}
	if total > maxTotalBytes {
		return tooLarge(field, remedy, "has %d bytes, and may have %d", total, maxTotalBytes)
	}
	return nil
}

func checkMetadata(metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
	}
	if len(metadata) > maxMetadata || size > maxMetadataBytes {
		return tooLarge("the metadata", "keep long text in a file", "may have %d entries and %d KiB", maxMetadata, maxMetadataBytes>>10)
	}
	return nil
}
