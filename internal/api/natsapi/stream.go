package natsapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/cloudevent"
	"github.com/berthworks/berth/internal/api/service"
)

// What one token's stream keeps, and allows.
const (
	keptEvents    = 100_000
	keptBytes     = 64 << 20
	keptAge       = 7 * 24 * time.Hour
	maxConsumers  = 256
	maxAckPending = 10_000
)

const (
	// storeTimeout is how a failed write shows, since JetStream does not answer it.
	storeTimeout = 20 * time.Second
	// The stream's metadata says which log it is derived from, and where in that it began.
	installationKey = "berth.installation"
	beganAfterKey   = "berth.after"
)

// errUnsound marks a stream that cannot be carried on without a gap.
var errUnsound = errors.New("the stream does not match the log")

// stream is an account's open BERTH_EVENTS. Where it stands is read from its last message, so a crash cannot part the two.
type stream struct {
	*account
	sequence uint64 // of the last message
	through  uint64 // the position in the log that has been dealt with
}

// openStream opens or creates the stream. end is the log's last position.
func (a *account) openStream(end uint64) (*stream, error) {
	if err := a.door.startJetStream(); err != nil {
		return nil, err
	}
	hadStream := a.door.hasStream(a.space.Name)
	limits := server.JetStreamAccountLimits{
		MaxStore: -1, MaxStreams: 1, MaxConsumers: maxConsumers, MaxAckPending: maxAckPending, MemoryMaxStreamBytes: -1, StoreMaxStreamBytes: -1,
	}
	if err := a.space.EnableJetStream(map[string]server.JetStreamAccountLimits{"": limits}, nil); err != nil {
		return nil, err
	}
	js, err := jetstream.NewWithAPIPrefix(a.conn, ownAPI)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(a.ctx, storeTimeout)
	defer cancel()
	s, recent := &stream{account: a}, end-min(end, keptEvents)
	if !hadStream {
		s.through = recent
		_, err := js.CreateStream(ctx, s.config())
		return s, err
	}
	if err := s.resume(ctx, js, end); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnsound, err)
	}
	if slices.Contains(service.Overseers, a.session.Role) {
		s.through = max(s.through, recent) // they see every event, so the later ones would push out all before these
	}
	return s, nil
}

func (s *stream) config() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: protocol.StreamEvents, Description: "The recent events that this token may read, as CloudEvents",
		Subjects:         []string{ingest + ">"},
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: ingest + ">", Destination: protocol.SubjectEvents + ">"},
		MaxMsgs:          keptEvents, MaxBytes: keptBytes, MaxAge: keptAge, MaxConsumers: maxConsumers,
		Storage: jetstream.FileStorage, AllowDirect: true, DenyDelete: true, DenyPurge: true,
		Metadata: map[string]string{installationKey: s.door.installation, beganAfterKey: strconv.FormatUint(s.through, 10)},
	}
}

func (s *stream) resume(ctx context.Context, js jetstream.JetStream, end uint64) error {
	stored, err := js.Stream(ctx, protocol.StreamEvents)
	if err != nil {
		return err
	}
	metadata, state := stored.CachedInfo().Config.Metadata, stored.CachedInfo().State
	s.sequence = state.LastSeq
	switch {
	case metadata[installationKey] != s.door.installation:
		return errors.New("it is another installation's")
	case state.NumDeleted > 0:
		return errors.New("it has lost messages")
	case state.Msgs == 0: // whatever it held is now too old to come again
		s.through, err = strconv.ParseUint(metadata[beganAfterKey], 10, 64)
	default:
		s.through, err = positionAt(ctx, stored, state.LastSeq)
	}
	if err == nil && s.through > end {
		return errors.New("it is ahead")
	}
	return err
}

func positionAt(ctx context.Context, stored jetstream.Stream, sequence uint64) (uint64, error) {
	msg, err := stored.GetMsg(ctx, sequence)
	if err != nil {
		return 0, err
	}
	var event struct {
		Position uint64 `json:"position,string"`
	}
	err = json.Unmarshal(msg.Data, &event)
	return event.Position, err
}

// add stores a page. Each message names the one that it must follow, so the answer to the last speaks for all.
func (s *stream) add(page protocol.EventPage) error {
	expected := []string{""}
	msg := nats.Msg{Header: nats.Header{"Content-Type": {cloudevent.MediaType}, jetstream.ExpectedLastSeqHeader: expected}}
	for i := range page.Events {
		event := &page.Events[i].Event
		expected[0] = strconv.FormatUint(s.sequence, 10)
		msg.Subject, msg.Data = ingest+topicOf(event), cloudevent.Append(msg.Data[:0], s.door.installation, event)
		send := s.conn.PublishMsg
		if i == len(page.Events)-1 {
			send = s.sendConfirmed
		}
		if err := send(&msg); err != nil {
			return err
		}
		s.sequence++
	}
	s.through = page.Through
	return nil
}

func (s *stream) sendConfirmed(msg *nats.Msg) error {
	ctx, cancel := context.WithTimeout(s.ctx, storeTimeout)
	defer cancel()
	reply, err := s.conn.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return err
	}
	var ack struct {
		Sequence uint64 `json:"seq"`
	}
	if json.Unmarshal(reply.Data, &ack) != nil || ack.Sequence != s.sequence+1 {
		return fmt.Errorf("JetStream answered %.200s", reply.Data)
	}
	return nil
}
