package events

// Shape is a box's size. A zero stands for no limit.
type Shape struct {
	CPUs     float64 `json:"cpus,omitzero"`
	MemoryMB int64   `json:"memoryMb,omitzero"`
}

// Mount shows a file or folder of the node's in a box, or puts a link there. It has one of Host and LinkTo.
type Mount struct {
	At       string `json:"at" doc:"An absolute path in the box."`
	Host     string `json:"host,omitempty" doc:"An absolute path on the node."`
	ReadOnly bool   `json:"readOnly,omitzero"`
	LinkTo   string `json:"linkTo,omitempty" doc:"In place of host: at is a symbolic link to this path in the box."`
}

// BoxSetup is what a box has beyond the usual. Its fields mean what those of the boot request do.
type BoxSetup struct {
	Fallbacks []string `json:"fallbacks,omitempty"`
	// NodeIsFixed says that the request has bound the box to its node, so that no fallback takes it to another.
	NodeIsFixed bool     `json:"nodeIsFixed,omitzero"`
	TimeoutMs   int64    `json:"timeoutMs,omitzero"`
	CPUTimeMs   int64    `json:"cpuTimeMs,omitzero"`
	ReadOnly    bool     `json:"readOnly,omitzero"`
	User        string   `json:"user,omitempty"` // absent for root
	Cwd         string   `json:"cwd,omitempty"`
	Path        []string `json:"path,omitempty"`
	Mounts      []Mount  `json:"mounts,omitempty"`
	// Upload is what changes to the workspace are told against. It is also what the box starts as, unless From is set.
	Upload     string            `json:"upload,omitempty"`
	CopiedFrom string            `json:"copiedFrom,omitempty"`
	From       string            `json:"from,omitempty"` // a snapshot's id
	IdleMs     *int64            `json:"idleMs,omitempty"`
	DestroyOn  string            `json:"destroyOn,omitempty"`
	Manifest   *Sealed           `json:"manifest,omitempty"` // the front matter as JSON
	Policy     *Policy           `json:"policy,omitempty"`
	Allow      []string          `json:"allow,omitempty"`
	EgressIP   string            `json:"egressIp,omitempty"` // absent for shared
	Secrets    []string          `json:"secrets,omitempty"`
	Ports      []int             `json:"ports,omitempty"`
	Packages   []string          `json:"packages,omitempty"`
	Metadata   map[string]string `json:"metadata,omitempty"`
	Deadline   *Deadline         `json:"deadline,omitempty"`
	AllPorts   Audience          `json:"allPorts,omitempty"`
	StayPaused bool              `json:"stayPaused,omitzero"`
	Headers    *Headers          `json:"headers,omitzero"` // absent for a box that can have none
	// NodeLabels are those that its node must have, also after a move.
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`

	Image        string `json:"image,omitempty"`
	ImageUpload  string `json:"imageUpload,omitempty"`
	RefreshImage bool   `json:"refreshImage,omitzero"`
	// PinnedImage is what the image was at the first boot. From then on it alone counts.
	PinnedImage string `json:"pinnedImage,omitempty"`
	// Environment is the id of the box that built that image, if one did.
	Environment string `json:"environment,omitempty"`
}

// HasImage reports whether the box starts from an image.
func (s BoxSetup) HasImage() bool { return s.Image != "" || s.ImageUpload != "" || s.PinnedImage != "" }
