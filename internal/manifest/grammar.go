package manifest

import (
	"strings"
	"sync"

	"github.com/berthworks/berth/internal/yamldoc"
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
	grammar *yamldoc.Shape
}

// Grammar is the shape of a front matter. It must not be changed.
func Grammar() *yamldoc.Shape {
	built.Do(func() { built.grammar = newGrammar() })
	return built.grammar
}

// embedding is the sandbox key of a host manifest. The grammar is applied to inline afterwards.
func embedding() *yamldoc.Shape {
	return yamldoc.Mapping(
		yamldoc.Key("inline", yamldoc.FreeForm(), "The front matter of a SANDBOX.md."),
		yamldoc.Key("ref", yamldoc.Text("a relative path or an @owner/slug", linePattern), "A manifest's path from this file's folder, or a registered @owner/slug."),
	).OneOf("inline", "ref")
}

func grantsKey() yamldoc.Member {
	line := yamldoc.Text("text on one line", linePattern)
	return yamldoc.Key("grants", yamldoc.List("mappings with principal and actions", yamldoc.Mapping(
		yamldoc.Key("principal", line, "Who is let in.").Needed(),
		yamldoc.Key("actions", yamldoc.List("berth's command names", line), "The commands that are allowed.").Needed(),
	)), "All else is denied.")
}

func newGrammar() *yamldoc.Shape {
	var (
		line      = yamldoc.Text("text on one line", linePattern)
		event     = yamldoc.Text("an event name, such as idle-600 or workspace-close", `[\s\S]`)
		variable  = yamldoc.Text("a variable's name, such as MY_TOKEN", `^[A-Za-z_][A-Za-z0-9_]*$`)
		variables = yamldoc.List("variables' names", variable)
		flag      = &yamldoc.Shape{Kind: yamldoc.KindBool, Wants: "true or false"}
		cpus      = &yamldoc.Shape{Kind: yamldoc.KindNumber, Wants: "a number from 0.1 to 65536, such as 0.5 or 2", Least: 0.1, Most: 65536}
		millis    = yamldoc.Integer(" of milliseconds", 1, maxMillis)
		none      = &yamldoc.Node{Kind: yamldoc.KindList}
		ref, file = yamldoc.Key("ref", line, "Names it in a registry."), yamldoc.Key("file", line, "The file that describes it.")
	)
	config := yamldoc.FreeForm(
		yamldoc.Key("cwd", line, "The working folder of commands. A relative one starts at /workspace."),
		yamldoc.Key("shell", line, "The value of SHELL."),
		yamldoc.Key("image", line, "The box's image."),
		yamldoc.Key("cpus", cpus, "Stands in for limits.cpus."),
		yamldoc.Key("installPackages", yamldoc.List("npm packages", line), "npm packages to install at boot."),
		yamldoc.Key("installAdapters", yamldoc.List("adapters' slugs", line), "Each adds @agentproto/adapter-<slug>@latest, unless installPackages has that package."),
		yamldoc.Key("api_key_ref", line, "The name of the secret that holds the provider's key."),
	)
	limits := yamldoc.Mapping(
		yamldoc.Key("timeout_ms", millis, "The longest that a command may run."),
		yamldoc.Key("memory_mb", yamldoc.Integer(" of MiB", 1, 1<<30), "The box's memory."),
		yamldoc.Key("cpu_ms", millis, "The most processor time that a command may use."),
		yamldoc.Key("cpus", cpus, "The box's processors."),
	)
	env := yamldoc.Mapping(
		yamldoc.Key("auth", yamldoc.Mapping(
			yamldoc.Key("ref", line, "Only recorded."),
			yamldoc.Key("state", yamldoc.Mapping(yamldoc.Key("env", variables, "Names of stored secrets.").Or(none)), "What the box needs from the secret store."),
		), "Secrets."),
		yamldoc.Key("passthrough", variables, "Variables to take from the caller's environment.").Or(none),
		yamldoc.Key("autoPassthrough", flag, "Also take the model providers' keys that the caller has set."),
	)
	env.Stray = func(key string) string {
		if key != strings.ToUpper(key) {
			return ""
		}
		return "a manifest holds no variables' values, so list the name under passthrough, or use -e"
	}
	host := yamldoc.Text(`a host name with no scheme or path, such as example.com, "*.example.com" or set:npm`,
		`^(set:[a-z]+|(\*|(\*\.)?[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_][A-Za-z0-9_-]*)*\.?)(:[0-9]{1,5})?)$`)
	address := yamldoc.Either("shared, auto, dedicated, or a slot id of 1 to 8 letters and digits",
		yamldoc.Text("", `^(dedicated|[A-Za-z0-9]{1,8})$`), yamldoc.Integer("", 0, 99_999_999)).And(slotAsText)
	network := yamldoc.Mapping(
		yamldoc.Key("egress", yamldoc.List("host names", host), "The hosts that the box may reach. None means no network.").Or(none),
		yamldoc.Key("egressIp", address, "The source address: shared, auto, dedicated or a slot id.").Or(yamldoc.TextNode("shared")),
	)
	storage := yamldoc.Mapping(ref, file, yamldoc.Key("inline", yamldoc.FreeForm(), "Describes it in place.")).OneOf("ref", "file", "inline")
	mount := yamldoc.Mapping(
		yamldoc.Key("source", yamldoc.Either("workspace, or a mapping with ref, file or inline", yamldoc.Text("", `^workspace$`), storage), "workspace is the manifest's own folder.").Needed(),
		yamldoc.Key("at", yamldoc.Text("an absolute path without ..", mountPointPattern), "The path in the box.").Needed(),
		yamldoc.Key("mode", yamldoc.Text("read-write or read-only", `^read-(write|only)$`), "read-write or read-only.").Or(yamldoc.TextNode("read-write")),
	)
	identity := yamldoc.Mapping(
		yamldoc.Key("name", line, "The git author's name."),
		yamldoc.Key("email", yamldoc.Text("an email address", `^[^\x00-\x20@<>]+@[^\x00-\x20@<>]+$`), "The git author's address."),
		ref, file,
	).OneOf("name email", "ref", "file")
	grants := grantsKey()
	policy := yamldoc.Mapping(grants, yamldoc.Key("inline", yamldoc.Mapping(grants.Needed()), "The same grants, one level down."), ref, file).OneOf("grants", "inline", "ref", "file")
	lifecycle := yamldoc.Mapping(
		yamldoc.Key("pause_after_idle", event, "idle-<seconds>: pause after so long without work, and at close."),
		yamldoc.Key("destroy_on", event, "Destroy the box on this event, and at close."),
		yamldoc.Key("pause_after_idle_ms", yamldoc.Integer(" of milliseconds", 0, maxMillis), "The older form of pause_after_idle.").Older(),
		yamldoc.Key("destroy_on_workspace_close", flag, "The older form of destroy_on: workspace-close.").Older(),
	).And(checkLifecycle)

	return yamldoc.Mapping(
		yamldoc.Key("schema", yamldoc.Text("sandbox/v1", `^sandbox/v1$`), "The format's version."),
		yamldoc.Key("id", yamldoc.Text(`"@owner/slug", in lower-case letters, digits and dashes`, idPattern), "The name that berth spec add registers."),
		yamldoc.Key("version", yamldoc.Text("three numbers, such as 1.0.0 or 1.0.0-rc.1+b2", `^[0-9]+\.[0-9]+\.[0-9]+(-[A-Za-z0-9_.-]+)?(\+[A-Za-z0-9_.-]+)?$`), "The manifest's own version."),
		yamldoc.Key("provider", yamldoc.Text("a provider's id, such as local", linePattern), "What runs the box.").Needed(),
		yamldoc.Key("config", yamldoc.Either("a mapping", config, &yamldoc.Shape{Kind: yamldoc.KindNull}).And(checkConfig), "The provider's own keys. It holds no credentials.").Or(&yamldoc.Node{Kind: yamldoc.KindMap}),
		yamldoc.Key("limits", limits, "Bounds on the box and its commands."),
		yamldoc.Key("env", env, "Variables, by name only."),
		yamldoc.Key("network", network, "The way out of the box."),
		yamldoc.Key("join", yamldoc.Mapping(yamldoc.Key("tokenEnv", variable, "Forwarded from the caller under the same name, if it is set.").Needed()), "A token for joining a host."),
		yamldoc.Key("mounts", yamldoc.List("mappings with source and at", mount).And(checkMounts), "Folders to show in the box.").Or(none),
		yamldoc.Key("identity", yamldoc.OneOrMany(identity), "Who the box acts as."),
		yamldoc.Key("policy", yamldoc.OneOrMany(policy), "Who may do what with the box."),
		yamldoc.Key("lifecycle", lifecycle, "When the box pauses and ends."),
		yamldoc.Key("read_only", flag, "Refuse commands and writes.").Or(&yamldoc.Node{Kind: yamldoc.KindBool, Text: "false"}),
		yamldoc.Key("extraPorts", yamldoc.List("ports", yamldoc.Integer("", 1, 65535)), "Ports to expose at boot."),
		yamldoc.Key("metadata", yamldoc.FreeForm(), "Free-form, and only recorded."),
	).And(checkCPUs)
}
