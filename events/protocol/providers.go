package protocol

// OpProviderList takes Empty and answers a Providers.
const OpProviderList = "provider.list"

// ProviderUnavailable is the state of a provider that can boot nothing, though its node is there.
const ProviderUnavailable NodeState = "unavailable"

// Provider is one provider of one node, plug-in or device.
type Provider struct {
	ID        string    `json:"id"`
	Node      string    `json:"node" doc:"For a plug-in, plugin: and the id; for a device, the id."`
	State     NodeState `json:"state" enum:"ready,draining,silent,unavailable" doc:"That of its node, or unavailable if it has a problem of its own."`
	Problem   string    `json:"problem,omitzero" doc:"Why it is unavailable, such as that Docker's daemon does not answer."`
	Abilities []string  `json:"abilities" doc:"The optional things that it can do: pause, sleep, memory, cpus, cpu-time, mounts, users, ports, sync, network, snapshots and images. Empty while it cannot be reached."`
	Room
	Version string `json:"version,omitzero" doc:"The release of berth that its node runs, or was built with."`
}

// Providers is all providers, by id and node. Only admins and auditors see those of devices.
type Providers struct {
	Providers []Provider `json:"providers"`
}
