package manifest

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/yamldoc"
)

// modelKeys are the variables that autoPassthrough forwards.
const modelKeys = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN OPENAI_API_KEY AZURE_OPENAI_API_KEY GEMINI_API_KEY GOOGLE_API_KEY " +
	"GOOGLE_GENERATIVE_AI_API_KEY OPENROUTER_API_KEY MISTRAL_API_KEY GROQ_API_KEY DEEPSEEK_API_KEY XAI_API_KEY MOONSHOT_API_KEY " +
	"COHERE_API_KEY TOGETHER_API_KEY FIREWORKS_API_KEY"

// CallerEnv returns NAME=value for each variable that the manifest takes from its caller and that the caller has set.
func (s Spec) CallerEnv(lookup func(string) (string, bool)) (env []string) {
	names := s.front.Get("env", "passthrough").Strings()
	if token := s.front.Get("join", "tokenEnv"); token != nil {
		names = append(names, token.Text)
	}
	if s.front.Get("env", "autoPassthrough").IsTrue() {
		names = append(names, strings.Fields(modelKeys)...)
	}
	seen := map[string]bool{}
	for _, name := range names {
		if value, set := lookup(name); set && !seen[name] {
			seen[name] = true
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Apply fills in what r leaves out. dir is the manifest's folder on the node. If the manifest asks for what cannot be
// given, r is left as it is.
func (s Spec) Apply(dir string, r *protocol.BootRequest) error {
	if err := s.refusal(); err != nil {
		return err
	}
	mounts, err := s.mounts(dir, r.Mounts)
	if err != nil {
		return err
	}
	limits, config := s.front.Get("limits"), s.front.Get("config")
	r.Mounts = slices.Concat(mounts, r.Mounts)
	r.Env = slices.Concat(s.variables(r.Env), r.Env)
	r.Provider = cmp.Or(r.Provider, s.front.Get("provider").String())
	if r.ImageUpload == "" {
		r.Image = cmp.Or(r.Image, config.Get("image").String())
	}
	r.TimeoutMs = cmp.Or(r.TimeoutMs, int64(limits.Get("timeout_ms").Number()))
	r.CPUTimeMs = cmp.Or(r.CPUTimeMs, int64(limits.Get("cpu_ms").Number()))
	r.MemoryMB = cmp.Or(r.MemoryMB, int64(limits.Get("memory_mb").Number()))
	r.CPUs = cmp.Or(r.CPUs, limits.Get("cpus").Number(), config.Get("cpus").Number())
	r.ReadOnly = r.ReadOnly || s.front.Get("read_only").IsTrue()
	r.Allow = slices.Concat(s.front.Get("network", "egress").Strings(), r.Allow)
	r.EgressIP = cmp.Or(r.EgressIP, s.front.Get("network", "egressIp").String())
	r.Secrets = slices.Concat(s.front.Get("env", "auth", "state", "env").Strings(), r.Secrets)
	r.Packages = slices.Concat(s.packages(), r.Packages)
	for _, port := range s.front.Get("extraPorts").List() {
		r.Ports = append(r.Ports, int(port.Number()))
	}
	r.Policy = cmp.Or(r.Policy, s.policy())
	r.DestroyOn = cmp.Or(r.DestroyOn, s.front.Get("lifecycle", "destroy_on").String())
	if millis, ok := idleMillis(s.front.Get("lifecycle", "pause_after_idle").String()); ok && r.IdleMs == nil {
		r.IdleMs = new(int64(millis))
	}
	if cwd := config.Get("cwd").String(); cwd != "" && r.Cwd == "" {
		if r.Cwd = path.Clean(cwd); !path.IsAbs(cwd) {
			r.Cwd = path.Join("/workspace", cwd)
		}
	}
	return nil
}

func (s Spec) mounts(dir string, given []protocol.Mount) (mounts []protocol.Mount, _ error) {
	for _, mount := range s.front.Get("mounts").List() {
		at := path.Clean(mount.Get("at").String())
		if slices.ContainsFunc(given, func(m protocol.Mount) bool { return path.Clean(m.At) == at }) {
			continue
		}
		if dir == "" {
			return nil, protocol.Errorf(protocol.CodeInvalidRequest, "give the folder's path on the node as manifestDir, or remove the mount",
				"the manifest mounts its own folder at %.100q, and that folder is not known", at)
		}
		mounts = append(mounts, protocol.Mount{At: at, Host: dir, ReadOnly: mount.Get("mode").String() == "read-only"})
	}
	return mounts, nil
}

func (s Spec) variables(given []string) (env []string) {
	add := func(name string, value *yamldoc.Node) {
		if value != nil && !slices.ContainsFunc(given, func(pair string) bool { return strings.HasPrefix(pair, name+"=") }) {
			env = append(env, name+"="+value.Text)
		}
	}
	add("SHELL", s.front.Get("config", "shell"))
	identity := s.front.Get("identity")
	for _, one := range append([]*yamldoc.Node{identity}, identity.List()...) {
		if one.Get("name") != nil {
			for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
				add(role+"_NAME", one.Get("name"))
				add(role+"_EMAIL", one.Get("email"))
			}
			break
		}
	}
	return env
}

// refusal names all that the manifest asks for and no box can have, since a box is never silently weaker.
func (s Spec) refusal() error {
	var fields, reasons []string
	refuse := func(field, format string, args ...any) {
		fields, reasons = append(fields, field), append(reasons, field+": "+fmt.Sprintf(format, args...))
	}
	var outside []string
	for i, mount := range s.front.Get("mounts").List() {
		if mount.Get("source").Kind == yamldoc.KindMap {
			outside = append(outside, fmt.Sprintf("mounts.%d", i))
		}
	}
	if len(outside) > 0 {
		refuse(some(outside), "outside storage cannot be mounted (--mount shows a folder of the host's)")
	}
	if slices.ContainsFunc(s.policies(), func(one *yamldoc.Node) bool { return one.Get("ref") != nil }) {
		refuse("policy.ref", "there is no registry of policies (give the grants inline, or in a file)")
	}
	if slices.ContainsFunc(s.policies(), func(one *yamldoc.Node) bool { return one.Get("file") != nil }) {
		refuse("policy.file", "the server reads no file of its caller's (send the grants in its place, as the command line does)")
	}
	if len(fields) > 0 {
		return protocol.Errorf(protocol.CodeCannotEnforce, "to boot without that, remove from the manifest: "+strings.Join(fields, ", "),
			"the manifest asks for what berth cannot give: %s", strings.Join(reasons, "; "))
	}
	return nil
}

// packages returns installPackages, and then the adapters that it does not pin.
func (s Spec) packages() []string {
	packages := s.front.Get("config", "installPackages").Strings()
	named := map[string]bool{}
	for _, pinned := range packages {
		name, _, _ := strings.Cut(pinned[1:], "@")
		named[pinned[:1]+name] = true
	}
	for _, slug := range s.front.Get("config", "installAdapters").Strings() {
		if name := "@agentproto/adapter-" + slug; !named[name] {
			named[name] = true
			packages = append(packages, name+"@latest")
		}
	}
	return packages
}

func some(names []string) string { return scrub.Shorten(strings.Join(names, ", "), 500) }
