package manifest

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/internal/spelling"
)

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// slotAsText keeps the leading zeros of an unquoted slot id, and never reads one such as 1e3 as a number.
func slotAsText(r *report, n *node, field string) *node {
	const longest = 8
	switch {
	case n.kind == kindText:
		return n
	case n.written == "":
		return textNode(strconv.Itoa(int(math.Abs(n.number()))))
	case len(n.written) > longest || strings.ContainsAny(n.written, ".+-_"):
		r.fail(field, n.line, "a slot id is 1 to %d letters and digits, not %s", longest, n.written)
		return nil
	}
	return textNode(n.written)
}

func checkMounts(r *report, n *node, field string) *node {
	taken := map[string]bool{}
	for i, mount := range n.items {
		if at := mount.get("at"); at != nil {
			if taken[path.Clean(at.text)] {
				r.fail(fmt.Sprintf("%s.%d.at", field, i), at.line, "an earlier mount is at %.60q too", at.text)
			}
			taken[path.Clean(at.text)] = true
		}
	}
	return n
}

func checkCPUs(r *report, n *node, field string) *node {
	if limit, other := n.get("limits", "cpus"), n.get("config", "cpus"); limit != nil && other != nil && limit.number() != other.number() {
		r.warn(join(field, "config.cpus"), other.line, "has no effect, as limits.cpus is %s", limit.text)
	}
	return n
}

func checkConfig(r *report, n *node, field string) *node {
	if n.kind == kindNull {
		return &node{kind: kindMap}
	}
	known := grammar().member("config").choices[0].keys()
	for _, e := range n.entries {
		if slices.Contains(known, e.key) {
			continue
		}
		// Other keys are the provider's business, but a slip here would weaken the box without a word.
		meant, _ := spelling.Nearest(e.key, known)
		if grammar().member(e.key) != nil || grammar().member("limits").member(e.key) != nil {
			r.warn(join(field, e.key), e.line, "is only passed to the provider here; did you mean %s? Check the indentation", grammar().homeOf(e.key, ""))
		} else if spelling.Distance(spelling.Fold(e.key), spelling.Fold(meant)) <= 1 && len(meant) > len("cwd") || oddityIn(e.key) != "" {
			r.warn(join(field, e.key), e.line, "is only passed to the provider; did you mean %s?", meant)
		}
	}
	r.findCredentials(n, "", field)
	return n
}

func (s *shape) member(key string) *shape {
	for _, m := range s.members {
		if m.key == key {
			return m.shape
		}
	}
	return nil
}

func (r *report) findCredentials(n *node, key, field string) {
	if n.kind == kindText && (looksLikeCredential(n.text) || n.text != "" && namesCredential(key)) {
		r.fail(field, n.line, "a credential must not be written in a manifest; give the name of a secret in config.api_key_ref")
	}
	for i, item := range n.items {
		r.findCredentials(item, key, join(field, strconv.Itoa(i)))
	}
	for _, e := range n.entries {
		r.findCredentials(e.value, e.key, join(field, e.key))
	}
}

func namesCredential(key string) bool {
	folded := spelling.Fold(key)
	return slices.ContainsFunc([]string{"apikey", "accesskey", "secretkey", "privatekey", "token", "secret", "password", "passwd", "passphrase", "authorization"},
		func(ending string) bool { return strings.HasSuffix(folded, ending) })
}

// looksLikeCredential knows the keys that announce themselves, and URLs with a password.
func looksLikeCredential(text string) bool {
	const shortestKey = 24
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		authority, _, _ := strings.Cut(rest, "/")
		user, _, hasUser := strings.Cut(authority, "@")
		return hasUser && strings.Contains(user, ":")
	}
	if strings.Contains(text, "PRIVATE KEY-----") {
		return true
	}
	return len(text) >= shortestKey && strings.ContainsAny(text, "0123456789") && !strings.ContainsAny(text, " /@:") &&
		slices.ContainsFunc([]string{"sk-", "sk_live_", "e2b_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "AIza"},
			func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// idleMillis reads idle-<seconds>.
func idleMillis(name string) (millis float64, ok bool) {
	digits, ok := strings.CutPrefix(name, "idle-")
	seconds, _ := strconv.ParseFloat(digits, 64) // infinite past the range
	return seconds * 1000, ok && isDigits(digits)
}

func checkLifecycle(r *report, n *node, field string) *node {
	idle, destroy := n.get("pause_after_idle"), n.get("destroy_on")
	// replace gives the value of an older key to the newer one.
	replace := func(older, newer string, current *node, value string) *node {
		line := n.get(older).line
		if current != nil && current.text != value {
			r.fail(join(field, older), line, "disagrees with %s; remove this older key", newer)
			return current
		}
		r.warn(join(field, older), line, "is an older key; it is read as %s: %s, so write that", newer, value)
		return textNode(value)
	}
	if older := n.get("pause_after_idle_ms"); older != nil {
		idle = replace("pause_after_idle_ms", "pause_after_idle", idle, fmt.Sprintf("idle-%d", int64(math.Ceil(older.number()/1000))))
	}
	switch older := n.get("destroy_on_workspace_close"); {
	case older.isTrue():
		destroy = replace("destroy_on_workspace_close", "destroy_on", destroy, "workspace-close")
	case older != nil && destroy.string() == "workspace-close":
		r.fail(join(field, "destroy_on_workspace_close"), older.line, "disagrees with destroy_on; remove this older key")
	case older != nil:
		r.warn(join(field, "destroy_on_workspace_close"), older.line, "is an older key, and has no effect when false; to keep the box at close, set pause_after_idle")
	}

	normal := &node{kind: kindMap}
	if idle != nil {
		normal.entries = append(normal.entries, entry{key: "pause_after_idle", value: idle})
		r.checkIdle(idle, destroy != nil, join(field, "pause_after_idle"))
	}
	if destroy != nil {
		normal.entries = append(normal.entries, entry{key: "destroy_on", value: destroy})
		events := strings.Fields("workspace-open workspace-close conversation-start conversation-end turn-start turn-end turn-error tool-call tool-result tool-error write delete manual")
		if !slices.Contains(events, destroy.text) && !strings.Contains(destroy.text, ":") {
			meant, _ := spelling.Nearest(destroy.text, events)
			r.warn(join(field, "destroy_on"), destroy.line, "%.60q is neither a standard event (the nearest is %s) nor a host:name; the box is still destroyed at close%s", destroy.text, meant, oddityIn(destroy.text))
		}
	}
	return normal
}

func (r *report) checkIdle(idle *node, destroys bool, field string) {
	millis, ok := idleMillis(idle.text)
	switch {
	case ok && millis > maxMillis:
		r.fail(field, idle.line, "is longer than the limit of 100 years")
	case !ok:
		atClose := "at close it is destroyed, unless its last holder joined an existing box"
		if destroys {
			atClose = "at close it is destroyed"
		}
		r.warn(field, idle.line, "%.60q is not idle-<seconds>, such as idle-600, so the box never pauses when idle, and %s%s", idle.text, atClose, oddityIn(idle.text))
	}
}
