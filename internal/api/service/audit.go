package service

import (
	"bytes"
	"context"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// MaxExports is how many exports one actor may have under way, since each holds a few MiB for as long as its reader stalls.
const MaxExports = 8

// AuditParts is what the service needs for exports.
type AuditParts struct {
	Notary *audit.Notary

	mu        sync.Mutex
	exporting map[string]int // by actor
}

func (p *AuditParts) admit(actor string) (done func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exporting[actor] == MaxExports {
		busy := protocol.Errorf(protocol.CodeOverloaded, "wait for one of them to end, then try again", "%s already has %d exports under way", actor, MaxExports)
		busy.RetryAfterMs = 200
		return nil, busy
	}
	if p.exporting == nil {
		p.exporting = map[string]int{}
	}
	p.exporting[actor]++
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.exporting[actor]--; p.exporting[actor] == 0 {
			delete(p.exporting, actor)
		}
	}, nil
}

func auditOps() []Op {
	return []Op{
		define(protocol.OpAuditKey, Query, Everyone, (*Service).AuditKey, "Give the public key that signs checkpoints and exports"),
		define(protocol.OpAuditCheckpoint, Query, Readers, (*Service).Checkpoint, "Sign the root of a Merkle tree over all the events so far"),
	}
}

// AuditKey implements protocol.OpAuditKey.
func (s *Service) AuditKey(context.Context, Caller, protocol.Empty) (protocol.AuditKey, error) {
	key, err := s.Audit.Notary.Key()
	return protocol.AuditKey{Key: key}, err
}

// Checkpoint implements protocol.OpAuditCheckpoint.
func (s *Service) Checkpoint(ctx context.Context, _ Caller, r protocol.CheckpointRequest) (protocol.Checkpoint, error) {
	signed, err := s.sign(ctx, func(*state.View) {})
	if err != nil {
		return protocol.Checkpoint{}, err
	}
	return signed.Checkpoint(ctx, r.Extends)
}

// sign calls also with the rows as they are at the checkpoint's position.
func (s *Service) sign(ctx context.Context, also func(*state.View)) (*audit.Signed, error) {
	return s.Audit.Notary.Sign(ctx, func() (head audit.Head, err error) {
		err = s.Engine.Read(ctx, func(v *state.View) error {
			head = AuditHead(v)
			also(v)
			return nil
		})
		return head, err
	})
}

// AuditHead returns where the log stands by the rows.
func AuditHead(v *state.View) audit.Head {
	head := audit.Head{Installation: rules.Installation(v)}
	head.Position, head.Lost = engine.Extent(v)
	return head
}

// Ledger yields the boxes that an export's events tell of, in the order of their ids, as they were at its end.
func Ledger(v *state.View, filter protocol.ExportFilter) iter.Seq[protocol.Box] {
	return func(yield func(protocol.Box) bool) {
		for id, row := range box.Boxes.Scan(v, filter.Box, "") {
			if filter.Box != "" && id != filter.Box {
				return
			}
			described, existed := row.Describe(v), true
			if !filter.Until.IsZero() {
				described, existed = row.DescribeAt(v, filter.Until)
			}
			if existed && !yield(described) {
				return
			}
		}
	}
}

// Export writes the events that the request chooses, with their proofs. It holds nothing that others need while out waits.
func (s *Service) Export(ctx context.Context, caller Caller, r protocol.ExportRequest, out io.Writer) error {
	filter := protocol.ExportFilter{Since: r.Since.UTC(), Until: r.Until.UTC()}
	if err := checkPeriod(filter.Since, filter.Until); err != nil {
		return err
	}
	done, err := s.Audit.admit(caller.Actor)
	if err != nil {
		return err
	}
	defer done()
	var unsealsOwn, unsealsAll bool
	err = s.Engine.Read(ctx, func(v *state.View) error {
		if r.Box == "" {
			if access.Of(v, caller.Actor).ReadsAll() {
				return nil
			}
			return protocol.Errorf(protocol.CodeForbidden, "name one of your boxes with --box, or use an auditor's token", "%s may not export the whole log", caller.Actor)
		}
		row, err := box.Reach(v, caller.Actor, r.Box, box.MayShow)
		filter.Box = row.ID
		reader := box.ReaderFor(v, caller.Actor)
		unsealsOwn, unsealsAll = !r.Sealed && reader.Unseals(row.ID, caller.Actor), !r.Sealed && reader.Unseals(row.ID, events.SystemActor)
		return err
	})
	if err != nil {
		return err
	}
	var ledger string
	signed, err := s.sign(ctx, func(v *state.View) {
		if filter.Since.IsZero() {
			ledger = audit.LedgerDigest(Ledger(v, filter))
		}
	})
	if err != nil {
		return err
	}
	w, err := signed.Export(ctx, out, filter, r.Extends)
	if err != nil {
		return err
	}
	mayRead := func(actor string) bool { return unsealsAll || unsealsOwn && actor == caller.Actor }
	chosen := engine.Filter{Box: filter.Box, Since: filter.Since, Until: filter.Until}
	err = s.Engine.Stored(ctx, chosen, signed.Position, func(position uint64, stored []byte) (err error) {
		var unsealed *audit.Unsealed
		if unsealsOwn || unsealsAll {
			if unsealed, err = s.reveal(stored, mayRead); err != nil {
				return err
			}
		}
		return w.Add(ctx, position, stored, unsealed)
	})
	if err != nil {
		return err
	}
	return w.Close(ctx, ledger)
}

func checkPeriod(since, until time.Time) error {
	const lastYear = 9999 // that RFC 3339 can spell
	switch {
	case min(since.Year(), until.Year()) < 1 || max(since.Year(), until.Year()) > lastYear:
		return protocol.Errorf(protocol.CodeInvalidRequest, "leave out an end that is to be open", "the period must lie within the years 1 to %d", lastYear)
	case !until.IsZero() && until.Before(since):
		return protocol.Errorf(protocol.CodeInvalidRequest, "give the earlier time as since", "the period ends at %s, before it starts", until.Format(time.RFC3339))
	}
	return nil
}

// reveal returns nil unless the event has a command line or a path that can be both read and proved.
func (s *Service) reveal(stored []byte, mayRead func(actor string) bool) (*audit.Unsealed, error) {
	if !bytes.Contains(stored, []byte(`"commitment":`)) {
		return nil, nil
	}
	var event events.Event
	if err := json.Unmarshal(stored, &event); err != nil {
		return nil, err
	}
	field, sealed := storyOf(&event)
	if sealed == nil || len(sealed.Commitment) == 0 || !mayRead(event.Actor) {
		return nil, nil
	}
	content, salt, err := s.Vault.Reveal(*sealed)
	if protocol.CodeOf(err) == protocol.CodeContentErased {
		return nil, nil
	}
	return &audit.Unsealed{Field: field, Salt: salt, Content: content}, err
}
