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

// Capacity is what a provider's boxes may have in all, while they have processes. A zero stands for no bound.
type Capacity struct {
	Boxes    int     `json:"boxes,omitzero"`
	MemoryMB int64   `json:"memoryMb,omitzero"`
	CPUs     float64 `json:"cpus,omitzero"`
}
