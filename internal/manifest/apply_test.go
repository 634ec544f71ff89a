package manifest

import (
	"slices"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestApplyFillsInOnlyWhatIsLeftOut(t *testing.T) {
	spec := valid(t, local(`config: {cwd: app, shell: /bin/bash, cpus: 2}
limits: {timeout_ms: 5, cpu_ms: 6, memory_mb: 64}
mounts: [{source: workspace, at: /src, mode: read-only}]
identity: [{ref: a}, {name: Ana, email: a@b.c}]
lifecycle: {pause_after_idle: idle-0090, destroy_on: manual}
network: {}
read_only: true`))
	git := []string{"GIT_AUTHOR_NAME=Ana", "GIT_AUTHOR_EMAIL=a@b.c", "GIT_COMMITTER_NAME=Ana", "GIT_COMMITTER_EMAIL=a@b.c"}
	var r protocol.BootRequest
	want.NoError(t, spec.Apply("/dir", &r))
	want.Equal(t, r, protocol.BootRequest{
		Provider: "local", Cwd: "/workspace/app", CPUs: 2, TimeoutMs: 5, CPUTimeMs: 6, MemoryMB: 64, EgressIP: "shared", ReadOnly: true, IdleMs: new(int64(90_000)), DestroyOn: "manual",
		Mounts: []protocol.Mount{{At: "/src", Host: "/dir", ReadOnly: true}}, Env: append([]string{"SHELL=/bin/bash"}, git...),
	})

	flags := protocol.BootRequest{
		Provider: "other", Cwd: "/x", EgressIP: "auto", CPUs: 1, TimeoutMs: 1, CPUTimeMs: 1, MemoryMB: 1, IdleMs: new(int64(0)), DestroyOn: "write",
		Mounts: []protocol.Mount{{At: "/src", Host: "/mine"}}, Env: []string{"SHELL=/bin/sh"},
	}
	r = flags
	want.NoError(t, spec.Apply("/dir", &r))
	flags.ReadOnly, flags.Env = true, slices.Concat(git, flags.Env)
	want.Equal(t, r, flags)

	want.Code(t, spec.Apply("", &protocol.BootRequest{}), protocol.CodeInvalidRequest)
}

func TestWhatCannotBeGivenIsRefusedAtOnce(t *testing.T) {
	var r protocol.BootRequest
	failure := want.Code(t, valid(t, local(`config: {image: debian}
mounts: [{source: workspace, at: /a}, {source: {file: x}, at: /b}]
policy: [{ref: "@a/b"}, {file: x}]`)).Apply("/dir", &r), protocol.CodeCannotEnforce)
	want.Contains(t, failure.Remedy, "mounts.1, policy.ref, policy.file")
	want.Equal(t, r, protocol.BootRequest{})
}

func TestHostsSecretsPortsAndPackagesAddToThoseOfFlags(t *testing.T) {
	r := protocol.BootRequest{Allow: []string{"b.example"}, Secrets: []string{"B"}}
	want.NoError(t, valid(t, local(`config: {installPackages: ["@agentproto/adapter-a@1.2.3"], installAdapters: [a, ab]}
network: {egress: [a.example], egressIp: 7}
env: {auth: {state: {env: [A]}}}
extraPorts: [80]`)).Apply("/dir", &r))
	want.Equal(t, r, protocol.BootRequest{
		Provider: "local", Allow: []string{"a.example", "b.example"}, EgressIP: "7", Secrets: []string{"A", "B"}, Ports: []int{80},
		Packages: []string{"@agentproto/adapter-a@1.2.3", "@agentproto/adapter-ab@latest"},
	})
}

func TestCallerEnvTakesOnlyWhatIsNamedAndSet(t *testing.T) {
	lookup := func(name string) (string, bool) {
		value, set := map[string]string{"A": "", "JOIN": "j", "OPENAI_API_KEY": "k", "OTHER": "o"}[name]
		return value, set
	}
	want.Equal(t, valid(t, local("env: {passthrough: [A, UNSET, A]}\njoin: {tokenEnv: JOIN}")).CallerEnv(lookup), []string{"A=", "JOIN=j"})
	want.Equal(t, valid(t, local("env: {autoPassthrough: true}\njoin: {tokenEnv: UNSET}")).CallerEnv(lookup), []string{"OPENAI_API_KEY=k"})
}
