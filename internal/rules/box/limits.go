package box

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berthworks/berth/events/protocol"
)

const (
	day = 24 * time.Hour

	defaultLease = time.Hour
	minLease     = time.Second
	maxLease     = 30 * day
	defaultTTL   = day
	minTTL       = time.Second
	maxTTL       = 365 * day
	maxTimeout   = 365 * day

	// StreamLease is how long the client of a streamed exec or of a transfer may stay away.
	StreamLease = 15 * time.Second

	maxNameLength   = 63
	maxHolderLength = 128
	maxLabels       = 32
	maxLabelValue   = 256
	maxAttachments  = 64
	maxExecs        = 256
	maxTransfers    = 64

	minCPUs     = 0.1
	maxCPUs     = 1024
	minMemoryMB = 16
	maxMemoryMB = 16 << 20

	maxStrings     = 8192      // arguments, or variables
	maxStringBytes = 128 << 10 // Linux refuses one of this length
	maxTotalBytes  = 512 << 10
	maxInputBytes  = 1 << 20
	maxPathBytes   = 4095
	maxSignal      = 64
)

func invalid(field, remedy, format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidRequest, remedy, field+" "+format, args...)
}

func tooLarge(field, remedy, format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeRequestTooLarge, remedy, field+" "+format, args...)
}

func limitReached(box Box, what string, limit int) *protocol.Error {
	return protocol.Errorf(protocol.CodeLimitReached, "wait for one to end, or use another box", "box %s already has %d %s, the most allowed", box.label(), limit, what)
}

// CheckBoot refuses a request that no state would accept. It comes before anything of the request is sealed.
func CheckBoot(r protocol.BootRequest) error {
	switch {
	case r.Reuse && r.Name == "":
		return invalid("reuse", "give the name of the box to join", "needs a name")
	case r.LeaseMs != 0 && r.Holder == "":
		return invalid("the lease", "name its holder, with --as", "has no holder")
	case r.CPUs != 0 && !(r.CPUs >= minCPUs && r.CPUs <= maxCPUs):
		return invalid("cpus", "leave it out for no limit", "must be from %v to %v, not %v", minCPUs, maxCPUs, r.CPUs)
	case r.MemoryMB != 0 && (r.MemoryMB < minMemoryMB || r.MemoryMB > maxMemoryMB):
		return invalid("memory", "leave it out for no limit", "must be from %d MiB to %d TiB, not %d MiB", minMemoryMB, maxMemoryMB>>20, r.MemoryMB)
	}
	var nameErr, holderErr, ttlErr error
	if r.Name != "" {
		nameErr = checkName("the name", r.Name)
	}
	if r.Holder != "" {
		holderErr = checkHolder(r.Holder, r.LeaseMs)
	}
	if r.TTLMs != protocol.NoTTL {
		ttlErr = checkDuration("the lifetime", r.TTLMs, minTTL, maxTTL)
	}
	return cmp.Or(nameErr, holderErr, ttlErr, checkLabels(r.Labels), checkEnv(r.Env))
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
	return cmp.Or(checkStrings("the command", r.Args), checkEnv(r.Env), cwdErr,
		checkDuration("the time-out", r.TimeoutMs, time.Millisecond, maxTimeout))
}

// CheckPath refuses what cannot be a path in a box.
func CheckPath(field, path string) error {
	if path == "" || len(path) > maxPathBytes || strings.ContainsRune(path, 0) {
		return invalid(field, "give a path inside the box, such as /workspace/file", "must have 1 to %d bytes and no NUL", maxPathBytes)
	}
	return nil
}

func checkName(field, name string) error {
	valid := name != "" && len(name) <= maxNameLength
	for i, c := range name {
		plain := c < unicode.MaxASCII && (unicode.IsLetter(c) || unicode.IsDigit(c))
		valid = valid && (plain || i > 0 && strings.ContainsRune("_.-", c))
	}
	if !valid {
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
		if value := labels[key]; len(value) > maxLabelValue || !printable(value) {
			return invalid("label "+key, "shorten it, and leave out control characters", "may have at most %d bytes of printable text", maxLabelValue)
		}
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
