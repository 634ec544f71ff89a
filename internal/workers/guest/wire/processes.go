package wire

// The calls of commands that run as processes.
//
//	start-process, steer   → Request  ← Reply
//	processes              → Request  ← Reply, a map from the ids of execs to pids
//	follow                 → Request  ← Reply, a body of output frames
const (
	// CallStartProcess is CallStart with a Command.Process, which a guest that has none must not overlook.
	CallStartProcess Call = "start-process"
	CallProcesses    Call = "processes"
	CallFollow       Call = "follow"
	CallSteer        Call = "steer"
)

const (
	// MaxProcessList bounds the encoded map of processes.
	MaxProcessList = 256 << 10
	// maxPID is Linux's own bound.
	maxPID = 1 << 22
)

// Process is the wire form of provider.Process.
type Process struct {
	Input bool   `json:"input,omitzero"`
	Cols  uint16 `json:"cols,omitzero"`
	Rows  uint16 `json:"rows,omitzero"`
}

// Steering is the wire form of provider.Steering.
type Steering struct {
	Input    []byte `json:"input,omitzero"`
	EndInput bool   `json:"endInput,omitzero"`
	Cols     uint16 `json:"cols,omitzero"`
	Rows     uint16 `json:"rows,omitzero"`
	Signal   int    `json:"signal,omitzero"`
}

// IsPID reports whether a command can have that pid. The guest has 1.
func IsPID(pid int) bool { return pid > 1 && pid <= maxPID }
