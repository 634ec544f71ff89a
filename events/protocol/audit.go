package protocol

import "time"

// The audit's queries, and the route of an export.
const (
	OpAuditKey        = "audit.key"
	OpAuditCheckpoint = "audit.checkpoint"

	RouteAudit = "/v1/audit"
)

// Codes about exports and checkpoints.
const (
	CodeExportInvalid  Code = "export_invalid"
	CodeExportPartial  Code = "export_partial"
	CodeHistoryDiffers Code = "history_differs"
)

// AuditKey is the public key with which a server's checkpoints and exports are checked.
type AuditKey struct {
	Key string `json:"key" doc:"An Ed25519 verifier key, in the form of signed notes: name, hash and key, joined by +."`
}

// CheckpointRequest asks for a checkpoint of the log as it is now.
type CheckpointRequest struct {
	Extends uint64 `json:"extends,omitzero" doc:"The position of an earlier checkpoint, which this one is to be proved to extend."`
}

// Checkpoint is a server's signed word on all the events up to a position.
type Checkpoint struct {
	Key      string       `json:"key"`
	Position uint64       `json:"position"`
	Note     string       `json:"checkpoint" doc:"A signed note: the installation, the position and the root of the Merkle tree, a line each."`
	Extends  *Consistency `json:"extends,omitempty"`
}

// Consistency proves that the tree of an earlier checkpoint is the start of a later one's.
type Consistency struct {
	Position uint64   `json:"position" doc:"That of the earlier checkpoint."`
	Proof    []string `json:"proof" doc:"The hashes of an RFC 6962 consistency proof, in base64."`
}

// ExportFilter chooses the events of an export. Its zero fields choose all, and both times are included.
type ExportFilter struct {
	Box   string    `json:"box,omitempty"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// ExportRequest asks for events with their proofs.
type ExportRequest struct {
	ExportFilter
	// Sealed keeps the clear command lines and paths out of an export of one box. Other exports never have them.
	Sealed bool
	// Extends is the position of an earlier checkpoint, which the export's own is to be proved to extend.
	Extends uint64
}
