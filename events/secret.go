package events

// Binding is a host to which berth sends a secret in the place of its placeholder.
type Binding struct {
	Host      string `json:"host"`
	Port      int    `json:"port"`
	Plaintext bool   `json:"plaintext,omitzero"` // over HTTP without TLS
}

// SecretSet stores a secret, in the place of any other of its owner's with that name. The subject is "secret/", the
// owner, a slash and the name.
type SecretSet struct {
	Name  string    `json:"name"`
	Value Sealed    `json:"value"` // always a blob, and padded: the log holds neither its ciphertext nor its length
	Hosts []Binding `json:"hosts,omitempty"`
}

// SecretRemoved gives a secret up.
type SecretRemoved struct {
	Name string `json:"name"`
}

// EventType returns "secret.set".
func (*SecretSet) EventType() string { return "secret.set" }

// EventType returns "secret.removed".
func (*SecretRemoved) EventType() string { return "secret.removed" }

// Headers are set on a box's HTTPS requests to some hosts, on their way out.
type Headers struct {
	Hosts  []string `json:"hosts,omitempty"`
	Values *Sealed  `json:"values,omitempty"` // JSON: by host, and then by name
}

// BoxHeadersSet replaces the headers that are set on a box's requests.
type BoxHeadersSet struct{ Headers }

// EventType returns "box.headers_set".
func (*BoxHeadersSet) EventType() string { return "box.headers_set" }
