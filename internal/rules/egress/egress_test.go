package egress_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

type scene struct{ *testrig.Rig }

func boot(id, address string, allow ...string) box.Boot {
	return box.Boot{ID: id, Node: testrig.Node, Request: protocol.BootRequest{Allow: allow, EgressIP: address}}
}

func (s scene) run(command box.Boot) {
	s.T.Helper()
	s.Must(command)
	s.Workers.Take(s.T, box.ActionBoot)
}

func (s scene) row(id string) (row box.Box) {
	s.Read(func(v *state.View) { row, _ = box.Boxes.Get(v, id) })
	return row
}

func (s scene) allows(id, host string) (allowed bool) {
	s.Read(func(v *state.View) { allowed = egress.PolicyOf(v, id).Judge(host, 443).Allowed })
	return allowed
}

func (s scene) record(id string, verdicts ...events.EgressVerdict) {
	s.T.Helper()
	for some := range slices.Chunk(verdicts, egress.MaxRecord) {
		record, now := egress.Record{Box: id}, s.Clock.Now().UTC().Truncate(time.Millisecond)
		for _, verdict := range some {
			record.Decisions = append(record.Decisions, events.EgressDecision{EgressVerdict: verdict, Count: 1, FirstAt: now, LastAt: now})
		}
		s.Must(record)
	}
}

func (s scene) log(id string, since time.Time) (entries []protocol.EgressEntry) {
	row := s.row(id)
	s.Read(func(v *state.View) { entries = egress.Log(v, row, since).Entries })
	return entries
}

func TestARuleThatExpiresGivesWayToTheOneBefore(t *testing.T) {
	s := scene{testrig.New(t)}
	s.run(boot("a", "", "kept.test"))
	s.Must(egress.Deny{Box: "a", Hosts: []string{"kept.test"}, ForMs: 5000})
	s.Must(egress.Allow{Box: "a", Hosts: []string{"brief.test", "lasting.test"}, ForMs: 5000})
	s.Must(egress.Allow{Box: "a", Hosts: []string{"lasting.test"}})
	s.Story()
	s.Must(egress.Allow{Box: "a", Hosts: []string{"Lasting.test"}})
	s.Restart()
	want.Equal(t, []bool{s.allows("a", "kept.test"), s.allows("a", "brief.test")}, []bool{false, true})
	s.Pass(6 * time.Second)
	want.Equal(t, s.Story(), "egress.rule_expired egress.rule_expired")
	want.Equal(t, []bool{s.allows("a", "kept.test"), s.allows("a", "brief.test"), s.allows("a", "lasting.test")}, []bool{true, false, true})
	s.WantEqualReplay()
}

func TestWhatRulesAreRefused(t *testing.T) {
	s := scene{testrig.New(t)}
	var many []string
	for i := range 256 {
		many = append(many, fmt.Sprintf("h%d.test", i))
	}
	s.Refused(protocol.CodeInvalidRequest, boot("a", "", "https://a.test"))
	s.Refused(protocol.CodeRequestTooLarge, boot("a", "", append(many, "more.test")...))
	s.run(boot("a", "", many...))
	s.Refused(protocol.CodeLimitReached, egress.Allow{Box: "a", Hosts: []string{"more.test"}})
	s.Refused(protocol.CodeInvalidRequest, egress.Allow{Box: "a"})
	s.Refused(protocol.CodeInvalidRequest, egress.Allow{Box: "a", Hosts: many[:1], ForMs: -1})
	s.Refused(protocol.CodeInvalidRequest, egress.Remove{Box: "a", Hosts: []string{"more.test"}})
	s.Must(egress.Deny{Box: "a", Hosts: []string{"*"}})
	s.Must(box.Remove{Box: "a"})
	s.Refused(protocol.CodeBoxRemoved, egress.Allow{Box: "a", Hosts: many[:1]})
}

func TestThePoolIsSharedOut(t *testing.T) {
	s := scene{testrig.New(t)}
	s.Refused(protocol.CodeEgressPoolUnavailable, boot("a", "auto"))
	pool := egress.DescribePool{Node: testrig.Node, Slots: []events.EgressAddress{{ID: "1", PublicIP: "192.0.2.1"}, {ID: "2", PublicIP: "192.0.2.2"}}}
	s.Must(pool)
	s.Must(pool)
	want.Equal(t, s.Story(), "egress.pool_described")
	gets := func(id, wish, slot string) {
		t.Helper()
		s.run(boot(id, wish))
		want.Equal(t, s.row(id).Address.ID, slot)
	}
	remove := func(id string) {
		s.Must(box.Remove{Box: id})
		s.Finish(s.Workers.Take(t, box.ActionRemove), &events.BoxRemoved{})
	}
	s.Refused(protocol.CodeEgressSlotUnknown, boot("a", "3"))
	gets("a", "1", "1")
	gets("b", "auto", "2")
	s.Refused(protocol.CodeEgressPoolExhausted, boot("c", "dedicated"))
	remove("b")
	gets("c", "dedicated", "2")
	s.Refused(protocol.CodeEgressSlotDedicated, boot("d", "2"))
	gets("d", "auto", "1")
	gets("e", "auto", "1")
	remove("c")
	gets("f", "auto", "2")
	s.WantEqualReplay()
}

func TestTheLogCountsRepeatsAndIsBounded(t *testing.T) {
	s := scene{testrig.New(t)}
	s.run(boot("a", ""))
	denied := events.EgressVerdict{Host: "x.test", Port: 443}
	s.record("a", denied)
	s.record("a", denied)
	entries := s.log("a", time.Time{})
	want.Equal(t, fmt.Sprint(len(entries), entries[0].Count, " ", entries[0].Remedy), "1 2 berth egress allow a x.test:443")
	s.Must(egress.Allow{Box: "a", Hosts: []string{"x.test:443"}})
	want.Equal(t, s.log("a", time.Time{})[0].Remedy, "")

	s.Pass(time.Second)
	var flood []events.EgressVerdict
	long := strings.Repeat(strings.Repeat("x", 60)+".", 4)
	for i := range 1100 {
		flood = append(flood, events.EgressVerdict{Host: fmt.Sprint(long, "n", i), Port: 65535, Rule: "*." + long + "test:65535", Reason: events.EgressMalformed})
	}
	s.record("a", append(flood, events.EgressVerdict{Host: "seen.test", Allowed: true})...)
	counts := map[string]int64{}
	for _, entry := range s.log("a", s.Clock.Now()) {
		counts[entry.Host] = entry.Count
	}
	want.Equal(t, []int64{int64(len(counts)), counts[""], counts["seen.test"], counts["x.test"]}, []int64{999 + 2, 101, 1, 0})
	s.WantEqualReplay()
}

func TestABacktestJudgesWhatTheCallerMaySee(t *testing.T) {
	s := scene{testrig.New(t)}
	s.Enrol("ana", events.RoleMember)
	s.run(boot("a", ""))
	_, err := s.DoAs("ana", boot("b", ""))
	want.NoError(t, err)
	used := events.EgressVerdict{Host: "old.test", Port: 443, Allowed: true, Rule: "*"}
	s.record("a", used, events.EgressVerdict{Host: "new.test"}, events.EgressVerdict{Host: "new.test", Port: 445, Reason: events.EgressClosed}, events.EgressVerdict{})
	s.Pass(time.Second)
	s.record("b", used, events.EgressVerdict{Host: "new.test", Port: 80})
	told := func(actor string, r protocol.BacktestRequest) (text string) {
		r.Allow = []string{"new.test:443", "*:445"}
		s.Read(func(v *state.View) {
			result, err := egress.Backtest(v, actor, r)
			want.NoError(t, err)
			for i, c := range slices.Concat(result.Blocked, result.NewlyAllowed) {
				text += fmt.Sprintf("blocked=%t %s:%d by %s in %d; ", i < len(result.Blocked), c.Host, c.Port, c.Rule, c.Boxes)
			}
			text += fmt.Sprint(result.Unchanged, result.Unlisted)
		})
		return text
	}
	onlyB := "blocked=true old.test:443 by * in 1; 1 0"
	want.Equal(t, told(testrig.Actor, protocol.BacktestRequest{}), "blocked=true old.test:443 by * in 2; blocked=false new.test:0 by new.test:443 in 1; 2 1")
	want.Equal(t, told("ana", protocol.BacktestRequest{}), onlyB)
	want.Equal(t, told(testrig.Actor, protocol.BacktestRequest{Box: "b"}), onlyB)
	want.Equal(t, told(testrig.Actor, protocol.BacktestRequest{Since: s.Clock.Now()}), onlyB)
}

func TestALogAndABacktestListAThousandHosts(t *testing.T) {
	s := scene{testrig.New(t)}
	s.run(boot("a", ""))
	s.run(boot("b", ""))
	wantListed := func(unlisted int64) {
		t.Helper()
		s.Read(func(v *state.View) {
			result, err := egress.Backtest(v, testrig.Actor, protocol.BacktestRequest{})
			want.NoError(t, err)
			want.Equal(t, []int64{int64(len(result.Blocked)), result.Unlisted}, []int64{1000, unlisted})
		})
	}
	var used []events.EgressVerdict
	for i := range 1001 {
		used = append(used, events.EgressVerdict{Host: fmt.Sprint("n", i, ".test"), Port: 443, Allowed: true, Rule: "*"})
	}
	s.record("a", used[:1000]...)
	wantListed(0)
	s.record("b", used[1000])
	wantListed(1)
	s.record("a", used[1000])
	want.Equal(t, slices.ContainsFunc(s.log("a", time.Time{}), func(e protocol.EgressEntry) bool { return e.Host == used[1000].Host }), false)
	wantListed(2)
}

func TestASlotsIDHasEightCharactersAtMost(t *testing.T) {
	want.Equal(t, []bool{egress.IsSlotID("abcd1234"), egress.IsSlotID("abcd12345")}, []bool{true, false})
}
