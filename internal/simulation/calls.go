package simulation

import (
	"bytes"
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
)

// maxTries is how often a client asks before it gives up without knowing the outcome.
const maxTries = 4

// call is a request on its way. It may be delayed, lose its answer, and arrive twice.
type call struct {
	engine.Request
	// from is the server whose worker asks, and with which the call ends. It is nil for a client.
	from  *server
	due   int
	tries int
	// check sees each answer that the server gives, and then the one that reaches the caller.
	check func(answer any)
	then  func(answer any, err error)
}

// send makes a request without a key, which must be safe to repeat.
func (w *world) send(actor string, command rules.Command) *call {
	c := &call{Request: engine.Request{Actor: actor}, due: w.tick}
	if command != nil {
		c.Command = wrapped(w.Command, command)
	}
	if w.strikes(delay) {
		c.due += 1 + w.IntN(8)
	}
	w.calls = append(w.calls, c)
	return c
}

// ask makes a request with a key, by which the models find it in the log.
func (w *world) ask(actor string, command rules.Command) *call {
	c := w.send(actor, command)
	c.Key = w.newID("k")
	c.Digests = []string{c.Key}
	w.models.keys.asked[c.Key] = &keyed{command: command}
	return c
}

// onAnswer has use called with the answer to a request that is accepted.
func onAnswer[Answer any](w *world, c *call, use func(Answer)) {
	c.then = func(answer any, err error) {
		if raw, repeated := answer.(json.RawMessage); repeated {
			use(decode[Answer](w, raw))
		} else if err == nil {
			use(answer.(Answer))
		}
	}
}

func decode[Answer any](w *world, stored []byte) (answer Answer) {
	if err := jsonv2.Unmarshal(stored, &answer); err != nil {
		w.fail(ErrRepeated, "the stored answer %s is no %T: %v", stored, answer, err)
	}
	return answer
}

// sendCalls queues those that are due, in any order. Some go to a server that no longer leads.
func (w *world) sendCalls() {
	calls := w.calls
	w.calls = nil
	w.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	for _, c := range calls {
		to := c.from
		if to == nil {
			if to = pick(w, w.machines[:]...).server; to == nil {
				to = w.leader.server
			}
		}
		switch {
		case c.from != nil && c.from.dead:
		case c.due > w.tick && w.odds != nil || to == nil:
			w.calls = append(w.calls, c)
		default:
			if to.queue = append(to.queue, c); w.strikes(duplicate) {
				again := *c
				again.then, again.due = nil, w.tick+w.IntN(12)
				w.calls = append(w.calls, &again)
			}
		}
	}
}

func (w *world) retry(c *call) {
	c.tries++
	c.due, w.calls = w.tick+1, append(w.calls, c)
}

func (w *world) answer(s *server, c *call, result engine.Result) {
	if w.Trace != nil {
		w.trace("%s answers %s with %v: %T%+v", s.name, c.Key, result.Err, c.Command, c.Command)
	}
	code := protocol.CodeOf(result.Err)
	passing := code == protocol.CodeUnavailable || code == protocol.CodeDiskFull || code == protocol.CodeOverloaded
	if result.Err == nil {
		s.answered = uint64(len(w.Outcome.Log))
	}
	switch {
	case result.Err != nil && (code == "" || code == protocol.CodeInternal):
		w.fail(ErrEngine, "%T got the error %v", c.Command, result.Err)
	case passing:
	case c.Command == nil:
		s.read()
	case c.Key != "":
		w.checkKeyed(c, result)
	case c.check != nil && result.Err == nil:
		c.check(result.Answer)
	}
	switch {
	case passing && c.tries < maxTries, passing && c.from != nil && c.check != nil, !passing && w.strikes(lostAnswer):
		w.retry(c)
	case c.then != nil:
		c.then(result.Answer, result.Err)
	}
}

func (w *world) checkKeyed(c *call, result engine.Result) {
	k := w.models.keys.asked[c.Key]
	repeat, repeated := result.Answer.(json.RawMessage)
	switch {
	case result.Err != nil && k.accepted:
		w.fail(ErrRepeated, "%s was refused with %v, although it had taken effect", c.Key, result.Err)
	case result.Err != nil:
	case k.stored == nil:
		w.fail(ErrLostAnswer, "%s, a %T, was answered", c.Key, k.command)
	case !repeated:
		if k.first != nil {
			w.fail(ErrRepeated, "%s was decided again", c.Key)
		}
		k.first = &result
	case !bytes.Equal(repeat, k.stored):
		w.fail(ErrRepeated, "%s was answered %s, and the log has %s", c.Key, repeat, k.stored)
	case k.first != nil:
		if first, err := jsonv2.Marshal(k.first.Answer, jsonv2.Deterministic(true)); err != nil || !bytes.Equal(first, repeat) {
			w.fail(ErrRepeated, "%s was answered %s, and then %s", c.Key, first, repeat)
		}
	}
	k.accepted = k.accepted || result.Err == nil
}
