package manifest

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

const (
	idPattern = `^@[a-z0-9][a-z0-9-]*/[a-z0-9][a-z0-9-]*$`
	// linePattern is text on one line that is not blank.
	linePattern = `^[^\x00-\x1f\x7f]*[^\x00-\x20\x7f][^\x00-\x1f\x7f]*$`
	// mountPointPattern is an absolute path, also with a drive letter, that has no ".." for a part.
	mountPointPattern = `^([A-Za-z]:)?([/\\](\.|\.?[^./\\\x00-\x1f][^/\\\x00-\x1f]*|\.\.[^/\\\x00-\x1f]+)?)+$`

	// maxMillis is 100 years, which still fits a time.Duration.
	maxMillis = 100 * 365 * 24 * 3600 * 1000
)

// built holds the grammar from its first use, since most runs of the program read no manifest.
var built struct {
	sync.Once
	grammar *shape
}

func grammar() *shape {
	built.Do(func() { built.grammar = newGrammar() })
	return built.grammar
}

func text(wants, pattern string) *shape {
	return &shape{kind: kindText, wants: wants, pattern: regexp.MustCompile(pattern)}
}

func integer(unit string, least, most int64) *shape {
	wants := "a whole number" + unit + " from " + strconv.FormatInt(least, 10) + " to " + strconv.FormatInt(most, 10)
	return &shape{kind: kindNumber, wants: wants, whole: true, least: float64(least), most: float64(most)}
}

func list(of string, item *shape) *shape {
	return &shape{kind: kindList, wants: "a list of " + of, item: item}
}

func mapping(members ...member) *shape {
	s := &shape{kind: kindMap, members: members}
	s.wants = "a mapping with keys from " + strings.Join(s.keys(), ", ")
	return s
}

func freeForm(members ...member) *shape {
	return &shape{kind: kindMap, wants: "a mapping", members: members, open: true}
}

func either(wants string, choices ...*shape) *shape { return &shape{wants: wants, choices: choices} }

func oneOrMany(s *shape) *shape {
	return either(s.wants+", or a list of those", s, list("mappings", s))
}

// oneOf takes each form's keys with spaces between them.
func (s *shape) oneOf(forms ...string) *shape {
	for _, form := range forms {
		s.forms = append(s.forms, strings.Fields(form))
	}
	return s
}

func (s *shape) and(then func(r *report, n *node, field string) *node) *shape {
	s.then = then
	return s
}

func key(name string, s *shape, doc string) member { return member{key: name, shape: s, doc: doc} }

func (m member) needed() member           { m.required = true; return m }
func (m member) older() member            { m.deprecated = true; return m }
func (m member) or(fallback *node) member { m.fallback = fallback; return m }

// embedding is the sandbox key of a host manifest. The grammar is applied to inline afterwards.
func embedding() *shape {
	return mapping(
		key("inline", freeForm(), "The front matter of a SANDBOX.md."),
		key("ref", text("a relative path or an @owner/slug", linePattern), "A manifest's path from this file's folder, or a registered @owner/slug."),
	).oneOf("inline", "ref")
}

func grantsKey() member {
	line := text("text on one line", linePattern)
	return key("grants", list("mappings with principal and actions", mapping(
		key("principal", line, "Who is let in.").needed(),
		key("actions", list("berth's command names", line), "The commands that are allowed.").needed(),
	)), "All else is denied.")
}

func newGrammar() *shape {
	var (
		line      = text("text on one line", linePattern)
		event     = text("an event name, such as idle-600 or workspace-close", `[\s\S]`)
		variable  = text("a variable's name, such as MY_TOKEN", `^[A-Za-z_][A-Za-z0-9_]*$`)
		variables = list("variables' names", variable)
		flag      = &shape{kind: kindBool, wants: "true or false"}
		cpus      = &shape{kind: kindNumber, wants: "a number from 0.1 to 65536, such as 0.5 or 2", least: 0.1, most: 65536}
		millis    = integer(" of milliseconds", 1, maxMillis)
		none      = &node{kind: kindList}
		ref, file = key("ref", line, "Names it in a registry."), key("file", line, "The file that describes it.")
	)
	config := freeForm(
		key("cwd", line, "The working folder of commands. A relative one starts at /workspace."),
		key("shell", line, "The value of SHELL."),
		key("image", line, "The box's image."),
		key("cpus", cpus, "Stands in for limits.cpus."),
		key("installPackages", list("npm packages", line), "npm packages to install at boot."),
		key("installAdapters", list("adapters' slugs", line), "Each adds @agentproto/adapter-<slug>@latest, unless installPackages has that package."),
		key("api_key_ref", line, "The name of the secret that holds the provider's key."),
	)
	limits := mapping(
		key("timeout_ms", millis, "The longest that a command may run."),
		key("memory_mb", integer(" of MiB", 1, 1<<30), "The box's memory."),
		key("cpu_ms", millis, "The most processor time that a command may use."),
		key("cpus", cpus, "The box's processors."),
	)
	env := mapping(
		key("auth", mapping(
			key("ref", line, "Only recorded."),
			key("state", mapping(key("env", variables, "Names of stored secrets.").or(none)), "What the box needs from the secret store."),
		), "Secrets."),
		key("passthrough", variables, "Variables to take from the caller's environment.").or(none),
		key("autoPassthrough", flag, "Also take the model providers' keys that the caller has set."),
	)
	host := text(`a host name with no scheme or path, such as example.com, "*.example.com" or set:npm`,
		`^(set:[a-z]+|(\*|(\*\.)?[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_][A-Za-z0-9_-]*)*\.?)(:[0-9]{1,5})?)$`)
	address := either("shared, auto, dedicated, or a slot id of 1 to 8 letters and digits",
		text("", `^(dedicated|[A-Za-z0-9]{1,8})$`), integer("", 0, 99_999_999)).and(slotAsText)
	network := mapping(
		key("egress", list("host names", host), "The hosts that the box may reach. None means no network.").or(none),
		key("egressIp", address, "The source address: shared, auto, dedicated or a slot id.").or(textNode("shared")),
	)
	storage := mapping(ref, file, key("inline", freeForm(), "Describes it in place.")).oneOf("ref", "file", "inline")
	mount := mapping(
		key("source", either("workspace, or a mapping with ref, file or inline", text("", `^workspace$`), storage), "workspace is the manifest's own folder.").needed(),
		key("at", text("an absolute path without ..", mountPointPattern), "The path in the box.").needed(),
		key("mode", text("read-write or read-only", `^read-(write|only)$`), "read-write or read-only.").or(textNode("read-write")),
	)
	identity := mapping(
		key("name", line, "The git author's name."),
		key("email", text("an email address", `^[^\x00-\x20@<>]+@[^\x00-\x20@<>]+$`), "The git author's address."),
		ref, file,
	).oneOf("name email", "ref", "file")
	grants := grantsKey()
	policy := mapping(grants, key("inline", mapping(grants.needed()), "The same grants, one level down."), ref, file).oneOf("grants", "inline", "ref", "file")
	lifecycle := mapping(
		key("pause_after_idle", event, "idle-<seconds>: pause after so long without work, and at close."),
		key("destroy_on", event, "Destroy the box on this event, and at close."),
		key("pause_after_idle_ms", integer(" of milliseconds", 0, maxMillis), "The older form of pause_after_idle.").older(),
		key("destroy_on_workspace_close", flag, "The older form of destroy_on: workspace-close.").older(),
	).and(checkLifecycle)

	return mapping(
		key("schema", text("sandbox/v1", `^sandbox/v1$`), "The format's version."),
		key("id", text(`"@owner/slug", in lower-case letters, digits and dashes`, idPattern), "The name that berth spec add registers."),
		key("version", text("three numbers, such as 1.0.0 or 1.0.0-rc.1+b2", `^[0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9_.-]+)?(\+[A-Za-z0-9_.-]+)?$`), "The manifest's own version."),
		key("provider", text("a provider's id, such as local", linePattern), "What runs the box.").needed(),
		key("config", either("a mapping", config, &shape{kind: kindNull}).and(checkConfig), "The provider's own keys. It holds no credentials.").or(&node{kind: kindMap}),
		key("limits", limits, "Bounds on the box and its commands."),
		key("env", env, "Variables, by name only."),
		key("network", network, "The way out of the box."),
		key("join", mapping(key("tokenEnv", variable, "Forwarded from the caller under the same name, if it is set.").needed()), "A token for joining a host."),
		key("mounts", list("mappings with source and at", mount).and(checkMounts), "Folders to show in the box.").or(none),
		key("identity", oneOrMany(identity), "Who the box acts as."),
		key("policy", oneOrMany(policy), "Who may do what with the box."),
		key("lifecycle", lifecycle, "When the box pauses and ends."),
		key("read_only", flag, "Refuse commands and writes.").or(&node{kind: kindBool, text: "false"}),
		key("extraPorts", list("ports", integer("", 1, 65535)), "Ports to expose at boot."),
		key("metadata", freeForm(), "Free-form, and only recorded."),
	).and(checkCPUs)
}
