package protocol

import "time"

// The names of the operations on secrets.
const (
	OpSecretSet    = "secret.set"
	OpSecretList   = "secret.list"
	OpSecretRemove = "secret.remove"
)

// SecretRequest stores one of the caller's secrets.
type SecretRequest struct {
	Name  string   `json:"name" doc:"Also that of its variable in a box."`
	Value string   `json:"value"`
	Hosts []string `json:"hosts,omitempty" doc:"Each as HOST, HOST:PORT or http://HOST[:PORT]. With any, the value never enters a box."`
}

// Secret describes a secret. No answer ever holds its value.
type Secret struct {
	Name  string    `json:"name"`
	Owner string    `json:"owner"`
	Hosts []string  `json:"hosts"`
	SetAt time.Time `json:"setAt"`
}

// Secrets lists the caller's secrets, or for an admin or auditor everyone's.
type Secrets struct {
	Secrets []Secret `json:"secrets"`
}

// RemoveSecretRequest deletes a secret.
type RemoveSecretRequest struct {
	Name  string `json:"name"`
	Owner string `json:"owner,omitempty" doc:"For admins: another actor's."`
}
