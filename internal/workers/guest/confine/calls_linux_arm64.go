package confine

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// arm64 has only the newer forms of calls.
var (
	allowedArchCalls []uint32
	archModeCalls    []modeCall
)
