package workers

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/secret"
	"github.com/berthworks/berth/internal/workers/gateway"
	"github.com/berthworks/berth/internal/workers/inject"
	"github.com/berthworks/berth/workers/provider"
)

// SecretSource returns the secrets that a box has now.
type SecretSource func(ctx context.Context, box string) ([]secret.Secret, error)

type secrets struct {
	of        SecretSource
	named     func(ctx context.Context, owner, name string) (secret.Secret, error)
	authority inject.Authority
	leaves    inject.Leaves
	trusting  trusting
}

// UseSecrets says where secrets come from, and where the key of the installation's certificate authority is kept.
// It comes before the first action.
func (b *Boxes) UseSecrets(source SecretSource, authorityKey string) {
	b.secrets.of, b.secrets.authority.KeyPath = source, authorityKey
}

// UseProviderKeys says where the secrets that providers need are looked up. It comes before the first action.
func (b *Boxes) UseProviderKeys(named func(ctx context.Context, owner, name string) (secret.Secret, error)) {
	b.secrets.named = named
}

// placeholder is no secret: it means something only on that box's own connections.
func placeholder(boxID, name string) string {
	sum := sha256.Sum256([]byte(boxID + "/" + name))
	return fmt.Sprintf("berth-placeholder-%x", sum[:12])
}

// ownLeader is a Boxes as the leader of gateways.
type ownLeader struct {
	gateway.Ledger
	boxes *Boxes
}

func (l ownLeader) bindings(ctx context.Context, boxID string) (bound []events.Binding, _ error) {
	all, err := l.boxes.secrets.of(ctx, boxID)
	for _, s := range all {
		bound = append(bound, s.Hosts...)
	}
	return bound, err
}

func (l ownLeader) secrets(ctx context.Context, boxID string, binding events.Binding) (bound []inject.Secret, err error) {
	isBound := func(s secret.Secret) bool { return slices.Contains(s.Hosts, binding) }
	err = l.boxes.eachSecret(ctx, boxID, isBound, func(s secret.Secret, value string) {
		if s.IsHeaders {
			var headers protocol.Headers
			_ = json.Unmarshal([]byte(value), &headers) // which berth has sealed itself
			for _, name := range slices.Sorted(maps.Keys(headers[binding.Host])) {
				bound = append(bound, inject.Secret{Header: name, Value: headers[binding.Host][name]})
			}
			return
		}
		bound = append(bound, inject.Secret{Placeholder: placeholder(boxID, s.Name), Value: value})
	})
	return bound, err
}

func (l ownLeader) certificate(_ context.Context, _, host string) (*tls.Certificate, error) {
	return l.boxes.secrets.leaves.Of(host, l.boxes.secrets.authority.Sign)
}

// eachSecret opens those of a box's secrets that are chosen. One that is replaced meanwhile is looked up again.
func (b *Boxes) eachSecret(ctx context.Context, boxID string, chosen func(secret.Secret) bool, use func(s secret.Secret, value string)) error {
	for tries := 1; ; tries++ {
		all, err := b.secrets.of(ctx, boxID)
		all = slices.DeleteFunc(all, func(s secret.Secret) bool { return !chosen(s) })
		values := make([]string, len(all))
		for i := 0; i < len(all) && err == nil; i++ {
			if values[i], err = b.vault.OpenSecret(all[i].Value); protocol.CodeOf(err) == protocol.CodeContentErased {
				err = protocol.Errorf(protocol.CodeSecretNotFound, "store it again with `berth secret set "+all[i].Name+"`", "the value of secret %s has been lost", all[i].Name)
			}
		}
		if protocol.CodeOf(err) == protocol.CodeSecretNotFound && tries < 3 {
			continue
		}
		for i := 0; i < len(all) && err == nil; i++ {
			use(all[i], values[i])
		}
		return err
	}
}

// secretEnv returns the variables that a box's secrets add to a command.
func (b *Boxes) secretEnv(ctx context.Context, guest provider.Box, job box.Job) (env []string, _ error) {
	if headers := job.Box.Spec.Headers; len(job.Box.Spec.Secrets) == 0 && (headers == nil || headers.Values == nil) {
		return nil, nil
	}
	var all []secret.Secret
	err := b.eachSecret(ctx, job.Box.ID, func(secret.Secret) bool { return true }, func(s secret.Secret, value string) {
		if len(s.Hosts) > 0 {
			value = placeholder(job.Box.ID, s.Name)
		}
		if all = append(all, s); !s.IsHeaders {
			env = append(env, s.Name+"="+value)
		}
	})
	hosts := securedHosts(all)
	if err != nil || len(hosts) == 0 {
		return env, err
	}
	if err := b.trust(ctx, guest, job.Box, hosts); errors.Is(err, nodelink.ErrCut) {
		return nil, err
	} else if errors.Is(err, provider.ErrAsleep) || errors.Is(err, provider.ErrNoBox) {
		return env, nil // which its start finds too
	} else if err != nil {
		// The command may be running already. If not, only its requests to those hosts fail.
		b.logger.Warn("a box could not be given the certificate for its secrets", "box", job.Box.ID, "error", err)
		return env, nil
	}
	return append(trustVariables(), env...), nil
}

func securedHosts(all []secret.Secret) (hosts []string) {
	for _, s := range all {
		for _, binding := range s.Hosts {
			if !binding.Plaintext {
				hosts = append(hosts, binding.Host)
			}
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// RenewTrust has a box that has processes trust berth for the hosts that its secrets have now. Its next command would
// too, but a shell that is open starts programs without one.
func (b *Boxes) RenewTrust(ctx context.Context, row box.Box) error {
	all, err := b.secrets.of(ctx, row.ID)
	hosts := securedHosts(all)
	if err != nil || len(hosts) == 0 {
		return err
	}
	guest, err := b.Connect(ctx, row)
	if err != nil {
		return err
	}
	defer guest.Close()
	return b.trust(ctx, guest, row, hosts)
}
