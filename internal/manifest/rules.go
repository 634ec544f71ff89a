package manifest

import (
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/internal/spelling"
	"github.com/berthworks/berth/internal/yamldoc"
)

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// slotAsText keeps the leading zeros of an unquoted slot id, and never reads one such as 1e3 as a number.
func slotAsText(r *yamldoc.Report, n *yamldoc.Node, field string) *yamldoc.Node {
	const longest = 8
	switch {
	case n.Kind == yamldoc.KindText:
		return n
	case n.Written == "":
		return yamldoc.TextNode(strconv.Itoa(int(math.Abs(n.Number()))))
	case len(n.Written) > longest || strings.ContainsAny(n.Written, ".+-_"):
		r.Fail(field, n.Line, "a slot id is 1 to %d letters and digits, not %s", longest, n.Written)
		return nil
	}
	return yamldoc.TextNode(n.Written)
}

func checkMounts(r *yamldoc.Report, n *yamldoc.Node, field string) *yamldoc.Node {
	taken := map[string]bool{}
	for i, mount := range n.Items {
		if at := mount.Get("at"); at != nil {
			if taken[path.Clean(at.Text)] {
				r.Fail(fmt.Sprintf("%s.%d.at", field, i), at.Line, "an earlier mount is at %.60q too", at.Text)
			}
			taken[path.Clean(at.Text)] = true
		}
	}
	return n
}

func checkCPUs(r *yamldoc.Report, n *yamldoc.Node, field string) *yamldoc.Node {
	if limit, other := n.Get("limits", "cpus"), n.Get("config", "cpus"); limit != nil && other != nil && limit.Number() != other.Number() {
		r.Warn(yamldoc.Join(field, "config.cpus"), other.Line, "has no effect, as limits.cpus is %s", limit.Text)
	}
	return n
}

func checkConfig(r *yamldoc.Report, n *yamldoc.Node, field string) *yamldoc.Node {
	if n.Kind == yamldoc.KindNull {
		return &yamldoc.Node{Kind: yamldoc.KindMap}
	}
	known := Grammar().Member("config").Choices[0].Keys()
	for _, e := range n.Entries {
		if slices.Contains(known, e.Key) {
			continue
		}
		// Other keys are the provider's business, but a slip here would weaken the box without a word.
		meant, _ := spelling.Nearest(e.Key, known)
		if Grammar().Member(e.Key) != nil || Grammar().Member("limits").Member(e.Key) != nil {
			r.Warn(yamldoc.Join(field, e.Key), e.Line, "is only passed to the provider here; did you mean %s? Check the indentation", Grammar().HomeOf(e.Key, ""))
		} else if spelling.Distance(spelling.Fold(e.Key), spelling.Fold(meant)) <= 1 && len(meant) > len("cwd") || yamldoc.OddityIn(e.Key) != "" {
			r.Warn(yamldoc.Join(field, e.Key), e.Line, "is only passed to the provider; did you mean %s?", meant)
		}
	}
	findCredentials(r, n, "", field)
	return n
}

func findCredentials(r *yamldoc.Report, n *yamldoc.Node, key, field string) {
	if n.Kind == yamldoc.KindText && (yamldoc.LooksLikeCredential(n.Text) || n.Text != "" && namesCredential(key)) {
		r.Fail(field, n.Line, "a credential must not be written in a manifest; give the name of a secret in config.api_key_ref")
	}
	for i, item := range n.Items {
		findCredentials(r, item, key, yamldoc.Join(field, strconv.Itoa(i)))
	}
	for _, e := range n.Entries {
		findCredentials(r, e.Value, e.Key, yamldoc.Join(field, e.Key))
	}
}

func namesCredential(key string) bool {
	folded := spelling.Fold(key)
	return slices.ContainsFunc([]string{"apikey", "accesskey", "secretkey", "privatekey", "token", "secret", "password", "passwd", "passphrase", "authorization"},
		func(ending string) bool { return strings.HasSuffix(folded, ending) })
}

// idleMillis reads idle-<seconds>.
func idleMillis(name string) (millis float64, ok bool) {
	digits, ok := strings.CutPrefix(name, "idle-")
	seconds, _ := strconv.ParseFloat(digits, 64) // infinite past the range
	return seconds * 1000, ok && isDigits(digits)
}

func checkLifecycle(r *yamldoc.Report, n *yamldoc.Node, field string) *yamldoc.Node {
	idle, destroy := n.Get("pause_after_idle"), n.Get("destroy_on")
	// replace gives the value of an older key to the newer one.
	replace := func(older, newer string, current *yamldoc.Node, value string) *yamldoc.Node {
		line := n.Get(older).Line
		if current != nil && current.Text != value {
			r.Fail(yamldoc.Join(field, older), line, "disagrees with %s; remove this older key", newer)
			return current
		}
		r.Warn(yamldoc.Join(field, older), line, "is an older key; it is read as %s: %s, so write that", newer, value)
		return yamldoc.TextNode(value)
	}
	if older := n.Get("pause_after_idle_ms"); older != nil {
		idle = replace("pause_after_idle_ms", "pause_after_idle", idle, fmt.Sprintf("idle-%d", int64(math.Ceil(older.Number()/1000))))
	}
	switch older := n.Get("destroy_on_workspace_close"); {
	case older.IsTrue():
		destroy = replace("destroy_on_workspace_close", "destroy_on", destroy, "workspace-close")
	case older != nil && destroy.String() == "workspace-close":
		r.Fail(yamldoc.Join(field, "destroy_on_workspace_close"), older.Line, "disagrees with destroy_on; remove this older key")
	case older != nil:
		r.Warn(yamldoc.Join(field, "destroy_on_workspace_close"), older.Line, "is an older key, and has no effect when false; to keep the box at close, set pause_after_idle")
	}

	normal := &yamldoc.Node{Kind: yamldoc.KindMap}
	if idle != nil {
		normal.Entries = append(normal.Entries, yamldoc.Entry{Key: "pause_after_idle", Value: idle})
		checkIdle(r, idle, destroy != nil, yamldoc.Join(field, "pause_after_idle"))
	}
	if destroy != nil {
		normal.Entries = append(normal.Entries, yamldoc.Entry{Key: "destroy_on", Value: destroy})
		events := strings.Fields("workspace-open workspace-close conversation-start conversation-end turn-start turn-end turn-error tool-call tool-result tool-error write delete manual")
		if !slices.Contains(events, destroy.Text) && !strings.Contains(destroy.Text, ":") {
			meant, _ := spelling.Nearest(destroy.Text, events)
			r.Warn(yamldoc.Join(field, "destroy_on"), destroy.Line, "%.60q is neither a standard event (the nearest is %s) nor a host:name; the box is still destroyed at close%s", destroy.Text, meant, yamldoc.OddityIn(destroy.Text))
		}
	}
	return normal
}

func checkIdle(r *yamldoc.Report, idle *yamldoc.Node, destroys bool, field string) {
	millis, ok := idleMillis(idle.Text)
	switch {
	case ok && millis > maxMillis:
		r.Fail(field, idle.Line, "is longer than the limit of 100 years")
	case !ok:
		atClose := "at close it is destroyed, unless its last holder joined an existing box"
		if destroys {
			atClose = "at close it is destroyed"
		}
		r.Warn(field, idle.Line, "%.60q is not idle-<seconds>, such as idle-600, so the box never pauses when idle, and %s%s", idle.Text, atClose, yamldoc.OddityIn(idle.Text))
	}
}
