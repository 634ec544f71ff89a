package remote

import (
	"time"

	"github.com/berthworks/berth/workers/provider"
)

// command is a provider.Command as it crosses a link.
type command struct {
	ID            string             `json:"id"`
	Boot          string             `json:"boot"`
	Args          [][]byte           `json:"args"`
	Env           [][]byte           `json:"env,omitzero"`
	Dir           []byte             `json:"dir,omitzero"`
	User          string             `json:"user,omitzero"`
	Path          [][]byte           `json:"path,omitzero"`
	TimeoutNs     int64              `json:"timeoutNs,omitzero"`
	CPUTimeNs     int64              `json:"cpuTimeNs,omitzero"`
	Streamed      bool               `json:"streamed,omitzero"`
	StreamedInput bool               `json:"streamedInput,omitzero"`
	Input         []byte             `json:"input,omitzero"`
	Terminal      *provider.Terminal `json:"terminal,omitzero"`
	Process       *provider.Process  `json:"process,omitzero"`
}

func commandOf(c provider.Command) command {
	return command{
		ID: c.ID, Boot: c.Boot, User: c.User, Args: convert[[]byte](c.Args), Env: convert[[]byte](c.Env), Dir: []byte(c.Dir), Path: convert[[]byte](c.Path),
		TimeoutNs: int64(c.Timeout), CPUTimeNs: int64(c.CPUTime), Streamed: c.Streamed, StreamedInput: c.StreamedInput, Input: c.Input, Terminal: c.Terminal, Process: c.Process,
	}
}

func (c command) unpack() provider.Command {
	return provider.Command{
		ID: c.ID, Boot: c.Boot, User: c.User, Args: convert[string](c.Args), Env: convert[string](c.Env), Dir: string(c.Dir), Path: convert[string](c.Path),
		Timeout: time.Duration(c.TimeoutNs), CPUTime: time.Duration(c.CPUTimeNs), Streamed: c.Streamed, StreamedInput: c.StreamedInput, Input: c.Input, Terminal: c.Terminal, Process: c.Process,
	}
}

// size is no less than that of its JSON.
func (c command) size() int {
	const perText, rest = 8, 4096
	size := len(c.Input) + len(c.Dir)
	for _, texts := range [][][]byte{c.Args, c.Env, c.Path} {
		for _, text := range texts {
			size += len(text) + perText
		}
	}
	return size/3*4 + rest
}

func convert[To, From string | []byte](texts []From) (all []To) {
	for _, text := range texts {
		all = append(all, To(text))
	}
	return all
}

// started is the first answer to a start.
type started struct {
	// FoundAsleep says that the command was never offered to the box.
	FoundAsleep bool `json:"foundAsleep,omitzero"`
}
