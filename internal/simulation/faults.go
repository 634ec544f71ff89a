package simulation

import "time"

// Fault is a kind of thing that goes wrong.
type Fault string

const (
	crash        Fault = "crash"
	crashBefore  Fault = "crash before an append"
	crashAfter   Fault = "crash after an append"
	takeover     Fault = "takeover from a live leader"
	lostWrites   Fault = "unsynced writes lost"
	lostRows     Fault = "projections deleted"
	damagedRows  Fault = "projections damaged"
	lowDisk      Fault = "disk nearly full"
	fullDisk     Fault = "log's disk full"
	lostAppend   Fault = "append lost"
	lostAck      Fault = "append stored, acknowledgement lost"
	blackout     Fault = "append stored, then no quorum"
	cutRebuild   Fault = "no quorum during a rebuild"
	lateAppend   Fault = "append stored late"
	noQuorum     Fault = "no quorum"
	badReplica   Fault = "read from a lagging or damaged replica"
	lostAnswer   Fault = "answer lost"
	duplicate    Fault = "request duplicated"
	delay        Fault = "request delayed"
	duringAppend Fault = "requests come during an append"
	silence      Fault = "workers silent"
	busyWorkers  Fault = "workers busy"
	lateWork     Fault = "attempt acts after it was superseded"
	failedCall   Fault = "provider fails"
	failedAfter  Fault = "provider acts, then fails"
	refusedCall  Fault = "provider refuses"
	hostReboot   Fault = "host reboots"
	vanishedBox  Fault = "provider loses a box"
	clockBack    Fault = "clock goes back"
	clockForward Fault = "clock jumps ahead"
)

// faultOdds has one in how many chances each fault takes. A chance is a tick, a request, an attempt or a start.
var faultOdds = []struct {
	Fault
	odds int
}{
	{crash, 25}, {crashBefore, 40}, {crashAfter, 30}, {takeover, 50}, {lostWrites, 2}, {lostRows, 12}, {damagedRows, 90},
	{lowDisk, 30}, {fullDisk, 40}, {lostAppend, 20}, {lostAck, 20}, {blackout, 25}, {lateAppend, 20}, {noQuorum, 30}, {cutRebuild, 2}, {badReplica, 6},
	{lostAnswer, 10}, {duplicate, 10}, {delay, 8}, {duringAppend, 2}, {silence, 15}, {busyWorkers, 8}, {lateWork, 1},
	{failedCall, 8}, {failedAfter, 10}, {refusedCall, 15}, {hostReboot, 15}, {vanishedBox, 25}, {clockBack, 25}, {clockForward, 30},
}

// Faults lists every kind.
func Faults() (all []Fault) {
	for _, f := range faultOdds {
		all = append(all, f.Fault)
	}
	return all
}

// chooseFaults leaves some kinds out of each run, since a few that strike often reach further than all at once.
func (w *world) chooseFaults() {
	w.odds = map[Fault]int{}
	for _, f := range faultOdds {
		if !w.oneIn(3) {
			w.odds[f.Fault] = max(f.odds/pick(w, 1, 1, 1, 2), 1)
		}
	}
}

// comesUp draws for a fault that is yet to find something to strike.
func (w *world) comesUp(f Fault) bool { return w.odds[f] > 0 && w.oneIn(w.odds[f]) }

func (w *world) strikes(f Fault) bool {
	if !w.comesUp(f) {
		return false
	}
	w.struck(f)
	return true
}

func (w *world) struck(f Fault) {
	w.Faults[f]++
	w.trace("fault: %s", f)
}

// strike draws the faults of a tick. Those of the log and the disk are only armed, since the engine calls these from
// goroutines of its own.
func (w *world) strike() {
	for _, f := range []Fault{crashBefore, crashAfter, fullDisk, lostAppend, lostAck, blackout, lateAppend, noQuorum} {
		if w.comesUp(f) {
			w.log.armed = f
		}
	}
	w.log.badReplica = w.log.badReplica || w.comesUp(badReplica)
	if w.comesUp(damagedRows) {
		w.leader.disk.damageIn, w.log.cutsRebuild = 1+w.IntN(8), w.comesUp(cutRebuild)
	}
	if s := w.leader.server; s != nil && w.strikes(crash) {
		s.dead = true
	}
	if w.leader.server != nil && w.strikes(takeover) {
		w.handOver()
	}
	w.provider.strike(w)
	switch {
	case w.strikes(silence):
		w.pass(pick(w, 11*time.Second, 35*time.Second, 35*time.Second))
	case w.strikes(clockBack):
		w.wall = w.wall.Add(-pick(w, time.Millisecond, 10*time.Second, time.Hour))
	case w.strikes(clockForward):
		w.wall = w.wall.Add(pick(w, 6*time.Second, 2*time.Minute, 15*time.Minute, time.Hour))
	}
}

// pass lets time go by with the sequencer awake, and nobody speaking to it.
func (w *world) pass(span time.Duration) {
	const stride = 5 * time.Second // the longest that is no outage
	w.trace("%v pass", span)
	for ; span > 0 && w.failure == nil; span -= stride {
		w.wall = w.wall.Add(min(span, stride))
		if s := w.leader.server; s != nil {
			s.serve()
		}
	}
}
