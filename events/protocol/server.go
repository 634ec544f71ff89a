package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The names of the commands and queries. Over HTTP each is a POST to /v1/ and its name.
const (
	OpBoxBoot      = "box.boot"
	OpBoxGet       = "box.get"
	OpBoxList      = "box.list"
	OpBoxAttach    = "box.attach"
	OpBoxHeartbeat = "box.heartbeat"
	OpBoxDetach    = "box.detach"
	OpBoxRemove    = "box.remove"
	OpBoxWhy       = "box.why"
	OpBoxPause     = "box.pause"
	OpBoxResume    = "box.resume"
	OpBoxSleep     = "box.sleep"
	OpBoxRestart   = "box.restart"
	OpBoxExtend    = "box.extend"
	OpBoxShape     = "box.shape"
	OpBoxFork      = "box.fork"
	OpBoxUndelete  = "box.undelete"
	OpBoxApplied   = "box.applied"
	OpBoxCollect   = "box.collect"
	OpSnapshotTake = "snapshot.take"
	OpSnapshotList = "snapshot.list"
	OpSnapshotDrop = "snapshot.drop"
	OpSpecAdd      = "spec.add"
	OpSpecGet      = "spec.get"
	OpEventPublish = "event.publish"
	OpExecRun      = "exec.run"
	OpExecStart    = "exec.start"
	OpExecGet      = "exec.get"
	OpExecCancel   = "exec.cancel"
	OpFileStat     = "file.stat"
	OpEventList    = "event.list"
	OpLogReplay    = "log.replay"
	OpServerStatus = "server.status"
	OpServerCheck  = "server.check"
	OpServerStop   = "server.stop"

	OpBoxShare       = "box.share"
	OpExecList       = "exec.list"
	OpTokenCreate    = "token.create"
	OpTokenList      = "token.list"
	OpTokenRevoke    = "token.revoke"
	OpRetentionGet   = "retention.get"
	OpRetentionSet   = "retention.set"
	OpRetentionErase = "retention.erase"
)

// The HTTP routes of the byte streams, which flow beside the log.
const (
	RouteExecStream = "/v1/exec.stream"
	RouteFile       = "/v1/file"
	RouteTree       = "/v1/tree"
	RouteUpload     = "/v1/upload"
	RouteWorkspace  = "/v1/workspace"
	RouteStart      = "/v1/start"
	RouteEvents     = "/v1/events"
)

const (
	// HeaderRequestKey carries the key that makes a change safe to repeat.
	HeaderRequestKey = "Idempotency-Key"
	// MaxRequestSize is the most bytes in the JSON of a command or query.
	MaxRequestSize = 4 << 20
)

// ErrorBody is the JSON of a failure.
type ErrorBody struct {
	Error *Error `json:"error"`
}

// Empty is the request or answer of an operation that needs none.
type Empty struct{}

// ServerStatus describes a running server.
type ServerStatus struct {
	Actor        string      `json:"actor" doc:"Who the caller is."`
	Role         events.Role `json:"role" enum:"admin,member,publisher,auditor"`
	PID          int         `json:"pid" doc:"Only for admins, like home."`
	Version      string      `json:"version"`
	Node         string      `json:"node"`
	Leader       string      `json:"leader" doc:"The node that decides, or empty while there is none."`
	Home         string      `json:"home"`
	URL          string      `json:"url"`
	NATSURL      string      `json:"natsUrl"`
	Installation string      `json:"installation"`
	Position     uint64      `json:"position" doc:"Of the latest event."`
	Replicas     int         `json:"replicas"`
	StartedAt    time.Time   `json:"startedAt"`
	LowDisk      bool        `json:"lowDisk" doc:"Only commands that end something are accepted."`
}

// Checks is what `berth doctor` found.
type Checks struct {
	OK     bool    `json:"ok" doc:"No check failed, so boxes can boot."`
	Checks []Check `json:"checks"`
}
