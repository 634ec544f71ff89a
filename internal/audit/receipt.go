package audit

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// A receipt lists commands until it has so many, or their lines take so many bytes.
const (
	maxListed      = 1000
	maxListedBytes = 16 << 20
)

// Receipt tells what was run.
type Receipt struct {
	// Name is the one with which the box was booted, in an export of one box.
	Name string `json:"name,omitempty"`
	// CommandCount counts those that were asked for, and ProvenCommands those whose clear line is there.
	CommandCount   uint64 `json:"commandCount"`
	ProvenCommands uint64 `json:"provenCommands"`
	ProvenPaths    uint64 `json:"provenPaths"`
	// Commands has the first of them, in an export of one box.
	Commands []Command `json:"commands"`

	listedBytes int
	unfinished  map[string]int // by subject
}

// Command is one that was started through berth.
type Command struct {
	ID       string    `json:"id"`
	Position uint64    `json:"position"`
	Time     time.Time `json:"time"`
	Actor    string    `json:"actor"`
	// User is who it ran as in the box. It is absent if a later release wrote the event.
	User string `json:"user,omitempty"`
	// Args is absent for a command whose line stayed sealed.
	Args     []string `json:"args,omitempty"`
	Cwd      string   `json:"cwd,omitempty"`
	Finished bool     `json:"finished"`
	ExitCode *int     `json:"exitCode,omitempty"`
	Signal   int      `json:"signal,omitzero"`
	TimedOut bool     `json:"timedOut,omitzero"`
	// ErrorCode is that of a command which could not start, or whose outcome is unknown.
	ErrorCode string `json:"errorCode,omitempty"`
}

func is[P events.Payload](event *events.Event) bool {
	var payload P
	return event.Type == payload.EventType() && !strings.HasPrefix(event.Subject, events.PublishedPrefix)
}

// payloadOf is false for data that a later release wrote, which is proved all the same.
func payloadOf[P events.Payload](event *events.Event) (payload P, ok bool) {
	if is[P](event) {
		decoded, _ := event.Payload()
		payload, ok = decoded.(P)
	}
	return payload, ok
}

func (r *Receipt) note(event *events.Event, unsealed *Unsealed, list bool) error {
	var line jsontext.Value
	if unsealed != nil {
		if !unsealed.fits(event) {
			return errors.New("the clear text is not what the event has sealed")
		}
		if is[*events.ExecRequested](event) && unsealed.Field == "command" {
			r.ProvenCommands, line = r.ProvenCommands+1, unsealed.Content
		} else if is[*events.TransferStarted](event) && unsealed.Field == "path" {
			r.ProvenPaths++
		}
	}
	if is[*events.ExecRequested](event) {
		if r.CommandCount++; list && len(r.Commands) < maxListed && r.listedBytes < maxListedBytes {
			return r.list(event, line)
		}
	} else if i, listed := r.unfinished[event.Subject]; listed {
		if end, ok := payloadOf[*events.ExecFinished](event); ok {
			c := &r.Commands[i]
			c.Finished, c.ExitCode, c.Signal, c.TimedOut = true, end.ExitCode, end.Signal, end.TimedOut
			if end.Error != nil {
				c.ErrorCode = fmt.Sprintf("%.64s", end.Error.Code)
			}
			delete(r.unfinished, event.Subject)
		}
	} else if list {
		if boot, ok := payloadOf[*events.BoxBootRequested](event); ok {
			r.Name = boot.Name
		}
	}
	return nil
}

func (r *Receipt) list(event *events.Event, content jsontext.Value) error {
	var line events.CommandLine
	if content != nil && json.Unmarshal(content, &line) != nil {
		return errors.New("what the event has sealed is not a command line")
	}
	if r.unfinished == nil {
		r.unfinished = map[string]int{}
	}
	r.unfinished[event.Subject] = len(r.Commands)
	var user string
	if requested, ok := payloadOf[*events.ExecRequested](event); ok {
		user = fmt.Sprintf("%.64s", cmp.Or(requested.User, protocol.RootUser))
	}
	r.listedBytes += len(content) + len(event.Subject) + len(event.Actor)
	r.Commands = append(r.Commands, Command{
		ID: strings.TrimPrefix(event.Subject, "exec/"), Position: event.Position, Time: event.Time, Actor: event.Actor, User: user, Args: line.Args, Cwd: line.Cwd,
	})
	return nil
}

// fits insists on the salt's size, or the start of the content could be passed off as part of the salt.
func (u *Unsealed) fits(event *events.Event) bool {
	var fields map[string]jsontext.Value
	var sealed events.Sealed
	if len(u.Salt) != saltSize || json.Unmarshal(event.Data, &fields) != nil || json.Unmarshal(fields[u.Field], &sealed) != nil {
		return false
	}
	sum := sha256.Sum256(slices.Concat(u.Salt, u.Content))
	return bytes.Equal(sum[:], sealed.Commitment)
}
