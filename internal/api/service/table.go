package service

import (
	"context"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Kind says whether an operation changes anything.
type Kind string

// The kinds of operation.
const (
	Command Kind = "command" // stores events, and takes a request key
	Query   Kind = "query"
	Control Kind = "control" // acts on the running server, and needs no key to be repeated
)

// Op is one row of the table.
type Op struct {
	Name, Summary   string
	Kind            Kind
	Roles           Roles
	Request, Answer reflect.Type
	// Open says that unknown fields of a request are dropped, where others refuse them.
	Open bool

	handle func(ctx context.Context, s *Service, caller Caller, decode func(request any) error) (answer any, err error)
}

// Invoke carries out a request that is given as JSON, if the caller may make it.
func (op Op) Invoke(ctx context.Context, s *Service, caller Caller, request []byte) (answer any, err error) {
	err = op.Exchange(ctx, s, caller, int64(len(request)), func() ([]byte, error) { return request, nil }, func(value any) error {
		answer = value
		return nil
	})
	return answer, err
}

// Exchange is Invoke for a door that has to wait for its peer. Reading and writing count as part of the request.
// Its size is below zero if the peer has not told it.
func (op Op) Exchange(ctx context.Context, s *Service, caller Caller, size int64, read func() ([]byte, error), write func(answer any) error) error {
	return s.Serve(ctx, caller, op.Name, op.Roles, func(ctx context.Context) error {
		decoded, err := caller.AwaitRoom(ctx, size)
		if err != nil {
			return err
		}
		defer decoded()
		request, err := read()
		if err != nil {
			return err
		}
		answer, err := op.handle(ctx, s, caller, func(into any) error {
			defer decoded()
			return op.Decode(request, into)
		})
		if err != nil {
			return err
		}
		return write(answer)
	})
}

// Table returns every command and query.
func Table() []Op {
	return slices.Concat([]Op{
		define(protocol.OpBoxBoot, Command, Members, (*Service).Boot, "Boot a box, and answer once it takes commands"),
		define(protocol.OpBoxGet, Query, Readers, (*Service).Box, "Describe a box, live or ended"),
		define(protocol.OpBoxList, Query, Readers, (*Service).ListBoxes, "List boxes"),
		define(protocol.OpBoxAttach, Command, Members, (*Service).Attach, "Attach to a box or renew the attachment, and wake the box"),
		define(protocol.OpBoxHeartbeat, Control, Members, (*Service).Heartbeat, "Renew an attachment without an event"),
		define(protocol.OpBoxDetach, Command, Members, (*Service).Detach, "End an attachment; the end of the last closes the box"),
		define(protocol.OpBoxShare, Command, Members, (*Service).Share, "Let another member into a box, or take that back"),
		define(protocol.OpBoxRemove, Command, Members, (*Service).Remove, "Destroy a box, and answer once it has gone or after 30 seconds"),
		define(protocol.OpBoxWhy, Query, Readers, (*Service).Why, "Say why a box is alive, paused or ended, and what happens next"),
		define(protocol.OpBoxPause, Command, Members, power(protocol.OpBoxPause, events.PowerPaused), "Freeze a box's processes"),
		define(protocol.OpBoxResume, Command, Members, power(protocol.OpBoxResume, events.PowerRunning), "Wake a box that is paused or asleep"),
		define(protocol.OpBoxSleep, Command, Members, power(protocol.OpBoxSleep, events.PowerAsleep), "End a box's processes and keep its files"),
		define(protocol.OpBoxRestart, Command, Members, power(protocol.OpBoxRestart, events.PowerRestarted), "Start a box's processes afresh"),
		define(protocol.OpBoxExtend, Command, Members, (*Service).Extend, "Move the end of a box's lifetime"),
		define(protocol.OpBoxDeadline, Command, Members, (*Service).SetDeadline, "Set when a box is paused, put to sleep or destroyed, however busy it is"),
		define(protocol.OpBoxUsage, Query, Readers, (*Service).Usage, "Measure the processors, memory and disk that a box uses, waking nothing"),
		define(protocol.OpBoxShape, Command, Members, (*Service).Shape, "Change a box's limits, now or from its next restart"),
		define(protocol.OpSnapshotTake, Command, Members, (*Service).Snapshot, "Keep a copy of a box's files"),
		define(protocol.OpSnapshotList, Query, Readers, (*Service).ListSnapshots, "List snapshots and restore points"),
		define(protocol.OpSnapshotDrop, Command, Members, (*Service).DropSnapshot, "Delete a snapshot or a restore point"),
		define(protocol.OpBoxFork, Command, Members, (*Service).Fork, "Boot a box with the settings and the present files of another"),
		define(protocol.OpBoxUndelete, Command, Members, (*Service).Undelete, "Bring a box back from its restore point"),
		define(protocol.OpBoxApplied, Command, Members, (*Service).MarkApplied, "Record that the workspace, as last read, has been brought back"),
		define(protocol.OpBoxCollect, Control, Admins, (*Service).Collect, "Remove boxes that providers have and the ledger does not hold"),
		define(protocol.OpSpecAdd, Command, Members, (*Service).AddSpec, "Register a manifest under its id"),
		define(protocol.OpSpecGet, Query, Readers, (*Service).Spec, "Read a registered manifest"),
		define(protocol.OpEventPublish, Command, Publishers, (*Service).Publish, "Add an event from outside"),
		define(protocol.OpExecRun, Command, Members, (*Service).RunExec, "Run a command, and answer with its result and captured output"),
		define(protocol.OpExecStart, Command, Members, (*Service).StartExec, "Start a command whose output is read from "+protocol.RouteExecStream),
		define(protocol.OpExecGet, Query, Readers, (*Service).Exec, "Describe a command, with its captured output once it has finished"),
		define(protocol.OpExecList, Query, Readers, (*Service).ListExecs, "List the commands that a box was given"),
		define(protocol.OpExecCancel, Command, Members, (*Service).CancelExec, "End a command and all its descendants"),
		define(protocol.OpFileStat, Query, Members, (*Service).Stat, "Describe a path in a box, waking the box if need be"),
		define(protocol.OpEventList, Query, Everyone, (*Service).Events, "Read the log"),
		define(protocol.OpLogReplay, Query, Overseers, (*Service).Replay, "Check the log, rebuild the state aside, and compare it with the live one"),
		define(protocol.OpTokenCreate, Command, Admins, (*Service).CreateToken, "Create a token, whose secret is given only once"),
		define(protocol.OpTokenList, Query, Overseers, (*Service).ListTokens, "List tokens"),
		define(protocol.OpTokenRevoke, Command, Admins, (*Service).RevokeToken, "End a token, and cut its connections"),
		define(protocol.OpRetentionGet, Query, Readers, (*Service).Retention, "Say for how long each class of content is kept"),
		define(protocol.OpRetentionSet, Command, Admins, (*Service).SetRetention, "Change for how long a class of content is kept"),
		define(protocol.OpRetentionErase, Control, Admins, (*Service).Erase, "Destroy classes of sealed content for good"),
		define(protocol.OpServerStatus, Query, Everyone, (*Service).Status, "Describe the server"),
		define(protocol.OpServerCheck, Query, Admins, (*Service).Check, "Say what the server's machine can enforce"),
		define(protocol.OpServerStop, Control, Admins, (*Service).Stop, "Stop the server; boxes keep running"),
	}, fileOps(), auditOps(), consoleOps(), backupOps(), egressOps(), secretOps(), portOps(), mcpOps(), terminalOps(), draftOps(), deviceOps(), workflowOps(), environmentOps(), nodeOps(), imageOps())
}

// open returns the operation for requests that may hold fields of their senders' own, which are dropped.
func (op Op) open() Op {
	op.Open = true
	return op
}

func define[Request, Answer any](name string, kind Kind, roles Roles, handle func(*Service, context.Context, Caller, Request) (Answer, error), summary string) Op {
	return Op{
		Name: name, Summary: summary, Kind: kind, Roles: roles, Request: reflect.TypeFor[Request](), Answer: reflect.TypeFor[Answer](),
		handle: func(ctx context.Context, s *Service, caller Caller, decode func(request any) error) (any, error) {
			var request Request
			if err := decode(&request); err != nil {
				return nil, err
			}
			return handle(s, ctx, caller, request)
		},
	}
}

// Encode returns an answer as doors send it.
func Encode(answer any) ([]byte, error) {
	return json.Marshal(answer, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}
