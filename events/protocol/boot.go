package protocol

import (
	"encoding/json"

	"github.com/berthworks/berth/events"
)

// NoTTL is the BootRequest.TTLMs that gives a box no end of life.
const NoTTL = -1

// ThisNode is the BootRequest.Node that stands for the node which the request is sent to.
const ThisNode = "."

// The users that a box can be booted for.
const (
	RootUser     = "root"
	OrdinaryUser = "user"
)

// Mount shows a file or folder of the node's in a box.
type Mount = events.Mount

// Capacity is what a provider's boxes may have in all. A zero stands for no bound.
type Capacity = events.Capacity

// BootRequest asks for a new box.
type BootRequest struct {
	Name      string            `json:"name,omitempty" doc:"Unique among live boxes."`
	Provider  string            `json:"provider,omitempty" doc:"Defaults to local, and to docker on a server that runs on macOS or Windows."`
	Fallbacks []string          `json:"fallbacks,omitempty" doc:"The providers to try next, when one has no room or quota."`
	Env       []string          `json:"env,omitempty" doc:"NAME=value, for every command in the box."`
	Labels    map[string]string `json:"labels,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty" doc:"Any text, up to 8 KiB. Like labels it is stored in the clear, for good."`
	CPUs      float64           `json:"cpus,omitzero"`
	MemoryMB  int64             `json:"memoryMb,omitzero"`
	TimeoutMs int64             `json:"timeoutMs,omitzero" doc:"The longest that a command may run."`
	CPUTimeMs int64             `json:"cpuTimeMs,omitzero" doc:"The most processor time that a command may use."`
	ReadOnly  bool              `json:"readOnly,omitzero" doc:"Refuse commands and writes."`

	Node       string            `json:"node,omitempty" doc:"Boot it on this node. A dot stands for the one that the request is sent to, which is the default with mounts of the host."`
	NodeLabels map[string]string `json:"nodeLabels,omitempty" doc:"Only on a node with all of these."`

	User   string   `json:"user,omitempty" doc:"Who commands run as: root, which is the default, or user, whose home is /home/user."`
	Cwd    string   `json:"cwd,omitempty" doc:"The working folder of commands. It is created."`
	Path   []string `json:"path,omitempty" doc:"Folders that go in front of PATH."`
	Mounts []Mount  `json:"mounts,omitempty"`
	Upload string   `json:"upload,omitempty" doc:"The workspace starts as this archive, from PUT /v1/upload."`
	From   string   `json:"from,omitempty" doc:"The box starts with the files of this snapshot."`

	Image        string `json:"image,omitempty" doc:"Its system is this OCI image, by its reference or by the digest of a cached one."`
	ImageUpload  string `json:"imageUpload,omitempty" doc:"In place of image: an OCI layout or what docker save writes, from PUT /v1/upload."`
	RefreshImage bool   `json:"refreshImage,omitzero" doc:"Ask the registry what the image's tag means now, even if it is cached."`

	Allow    []string        `json:"allow,omitempty" doc:"The hosts that it may reach, each as HOST or HOST:PORT. With none it has no network."`
	EgressIP string          `json:"egressIp,omitempty" doc:"Its source address: shared, which is the default, auto, dedicated, or the id of a slot."`
	Secrets  []string        `json:"secrets,omitempty" doc:"Names of the caller's stored secrets, each of which becomes a variable."`
	Ports    []int           `json:"ports,omitempty" doc:"Exposed from the boot on."`
	AllPorts events.Audience `json:"allPorts,omitempty" enum:"public,private" doc:"Expose every port, which is listed as port 0."`
	Headers  Headers         `json:"headers,omitzero" doc:"By host and name: set on its HTTPS requests, and never in the box. Only a box that has this, even empty, can get others."`
	Packages []string        `json:"packages,omitempty" doc:"npm packages to install before it takes commands."`

	TTLMs      int64            `json:"ttlMs,omitzero" doc:"The box's lifetime: 24 hours by default, or -1 for no end."`
	IdleMs     *int64           `json:"idleMs,omitempty" doc:"Pause it after so long without work, and also when it closes."`
	Deadline   *events.Deadline `json:"deadline,omitempty" doc:"Stop it after so long, however busy. Its lifetime is then by default the longest that the caller may give."`
	StayPaused bool             `json:"stayPaused,omitzero" doc:"Visitors do not wake it."`
	DestroyOn  string           `json:"destroyOn,omitempty" doc:"Destroy it when an event of this type is published for it, and also when it closes."`

	Policy *Policy `json:"policy,omitempty" doc:"Who may do what with it. Such a box cannot be shared further."`

	Manifest    json.RawMessage `json:"manifest,omitempty" doc:"The front matter of a SANDBOX.md. It fills in what the other fields leave out."`
	ManifestDir string          `json:"manifestDir,omitempty" doc:"The manifest's folder on the node, for a mount of its workspace."`

	Holder        string `json:"holder,omitempty" doc:"Attach to the box under this name."`
	LeaseMs       int64  `json:"leaseMs,omitzero" doc:"The holder's lease: 1 hour by default."`
	HolderExtends bool   `json:"holderExtends,omitzero" doc:"The lifetime is extended for as long as this holder stays attached."`
	Reuse         bool   `json:"reuse,omitzero" doc:"Join the live box with this name, if there is one."`
	NoWait        bool   `json:"noWait,omitzero" doc:"Answer once the request is stored. Commands that are sent meanwhile wait for the boot."`
}
