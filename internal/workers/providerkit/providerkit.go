// Package providerkit holds what several of the built-in providers do in the same way.
package providerkit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

// The bounds of a limit on processors.
const minCPUs, maxCPUs = 0.01, 1 << 16

// CheckLimits refuses limits that are out of range for a cgroup. A provider's boxes need at least minMemoryBytes.
func CheckLimits(spec provider.Spec, minMemoryBytes int64) error {
	switch {
	case spec.MemoryBytes != 0 && spec.MemoryBytes < minMemoryBytes:
		return protocol.Errorf(protocol.CodeCannotEnforce, fmt.Sprintf("ask for %d MiB or more", minMemoryBytes>>20), "the memory limit is too small")
	case spec.CPUs != 0 && !(spec.CPUs >= minCPUs && spec.CPUs <= maxCPUs):
		return protocol.Errorf(protocol.CodeCannotEnforce, fmt.Sprintf("ask for %v to %v", minCPUs, maxCPUs), "the number of processors is out of range")
	}
	return nil
}

// MemoryInUse is the refusal of a Reshape to less memory than the box uses.
func MemoryInUse(spec provider.Spec) error {
	return protocol.Errorf(protocol.CodeCannotEnforce, "end some of its commands, or set the limit for its next restart",
		"the box uses more than %d MiB of memory", spec.MemoryBytes>>20)
}

// IsPlain reports whether text holds only ASCII letters, digits and the extra characters.
func IsPlain(text, extra string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(extra, r)
	})
}

// Finding words an error as a check. The remedy is for one that is no refusal, and so has none of its own.
func Finding(name string, status protocol.CheckStatus, err error, remedy string) protocol.Check {
	if refusal, refused := errors.AsType[*protocol.Error](err); refused {
		return protocol.Check{Name: name, Status: status, Detail: refusal.Message, Remedy: refusal.Remedy}
	}
	return protocol.Check{Name: name, Status: status, Detail: err.Error(), Remedy: remedy}
}
