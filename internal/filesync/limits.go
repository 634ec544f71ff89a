package filesync

// What a synced folder may hold.
const (
	maxEntries   = 500_000
	maxTextBytes = 64 << 20 // all paths, link targets and causes together
	maxDepth     = 200
	maxPath      = 4096
	maxName      = 255
	maxTarget    = 1024
	maxFileSize  = 64 << 30
)

// Ignore rules.
const (
	maxIgnoreFile = 256 << 10
	maxPattern    = 1024
	maxRuleBytes  = 16 << 20
	// maxBoxRuleBytes bounds what is kept of the .gitignore files that the box has changed.
	maxBoxRuleBytes = 1 << 20
)

// The protocol, and what is shown.
const (
	maxFrame      = 2 << 20
	maxBatchSteps = 16384
	maxBatchBytes = 256 << 20 // unless one file is larger
	maxCause      = 200
	maxListed     = 100
)
