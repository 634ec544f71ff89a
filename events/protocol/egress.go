package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The operations on network rules.
const (
	OpEgressAllow    = "egress.allow"
	OpEgressDeny     = "egress.deny"
	OpEgressRemove   = "egress.remove"
	OpEgressReplace  = "egress.replace"
	OpEgressList     = "egress.list"
	OpEgressSets     = "egress.sets"
	OpEgressLog      = "egress.log"
	OpEgressBacktest = "egress.backtest"
)

// Codes about the pool of source addresses.
const (
	CodeEgressPoolUnavailable Code = "sandbox_egress_pool_unavailable"
	CodeEgressPoolExhausted   Code = "sandbox_egress_pool_exhausted"
	CodeEgressSlotDedicated   Code = "sandbox_egress_slot_dedicated"
	CodeEgressSlotUnknown     Code = "sandbox_egress_slot_unknown"
)

// EgressRuleRequest allows or denies a box some hosts.
type EgressRuleRequest struct {
	Box   string   `json:"box"`
	Hosts []string `json:"hosts" doc:"Each is HOST, *.DOMAIN or *, with or without :PORT; or set:NAME."`
	ForMs int64    `json:"forMs,omitzero" doc:"How long the rules last. The default is the life of the box."`
}

// RemoveEgressRequest takes a box's rules for some hosts away.
type RemoveEgressRequest struct {
	Box   string   `json:"box"`
	Hosts []string `json:"hosts" doc:"As the rules spell them."`
}

// Headers has values by host, and then by name.
type Headers map[string]map[string]string

// ReplaceEgressRequest puts an allow-list in the place of all of a box's rules, in one step.
type ReplaceEgressRequest struct {
	Box     string   `json:"box"`
	Allow   []string `json:"allow,omitempty"`
	Headers Headers  `json:"headers,omitempty" doc:"As in a boot. They replace those that the box has."`
}

// EgressRule is one of a box's network rules.
type EgressRule struct {
	Host      string     `json:"host"`
	Allow     bool       `json:"allow"`
	Actor     string     `json:"actor"`
	SetAt     time.Time  `json:"setAt"`
	ExpiresAt *time.Time `json:"expiresAt"`
}

// EgressRules lists a box's network rules, oldest first.
type EgressRules struct {
	Rules []EgressRule `json:"rules"`
}

// EgressSet is a list of hosts that one rule can name.
type EgressSet struct {
	Name  string   `json:"name" doc:"As a rule spells it."`
	Hosts []string `json:"hosts"`
}

// EgressSets lists the named sets.
type EgressSets struct {
	Sets []EgressSet `json:"sets"`
}

// EgressLogRequest asks what a box has tried to reach.
type EgressLogRequest struct {
	Box   string    `json:"box"`
	Since time.Time `json:"since,omitzero" doc:"Leave out what was last tried before this."`
}

// EgressEntry is one verdict, counted over the box's life.
type EgressEntry struct {
	events.EgressDecision
	Remedy string `json:"remedy,omitempty" doc:"The command that would allow it, while the rules deny it."`
}

// EgressLog lists a box's verdicts, by when each was last given.
type EgressLog struct {
	Entries []EgressEntry `json:"entries"`
}

// BacktestRequest proposes an allow-list in the place of the rules that boxes had.
type BacktestRequest struct {
	Box   string    `json:"box,omitempty" doc:"The default is every box that the caller may see, ended ones too."`
	Allow []string  `json:"allow,omitempty"`
	Since time.Time `json:"since,omitzero" doc:"Leave out what was last tried before this."`
}

// Backtest says what an allow-list would have changed.
type Backtest struct {
	Blocked      []BacktestChange `json:"blocked" doc:"What was allowed, and would not have been."`
	NewlyAllowed []BacktestChange `json:"newlyAllowed" doc:"What was denied, and would not have been."`
	Unchanged    int64            `json:"unchanged" doc:"How many tries would have ended the same."`
	Unlisted     int64            `json:"unlisted" doc:"How many tries are in no list, because there were too many hosts."`
}

// BacktestChange is one host and port that an allow-list treats differently.
type BacktestChange struct {
	Host   string    `json:"host"`
	Port   uint16    `json:"port" doc:"0 for a look-up."`
	Rule   string    `json:"rule" doc:"The rule that allowed it, or that would."`
	Count  int64     `json:"count"`
	Boxes  int       `json:"boxes"`
	LastAt time.Time `json:"lastAt"`
}
