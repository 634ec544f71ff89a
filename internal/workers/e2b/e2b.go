// Package e2b is the provider whose boxes are sandboxes on E2B's cloud.
//
//	p, err := e2b.New(e2b.Config{ID: e2b.ID, Dir: dir, Key: keyOfBox})
//
// Berth's own guest runs in each sandbox, and is reached through one process of E2B's daemon. The cloud is untrusted: all
// that it answers is bounded and checked. Nothing is dialed until a box asks for this provider, and no key is stored here.
package e2b

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

// The names that the provider goes by. Each has boxes of its own.
const (
	ID    = "e2b"
	Alias = "mastra-e2b"
)

// Key is an API key.
type Key struct {
	// Account says whose secret it is and which. It stays when the value is replaced.
	Account string `json:"account"`
	Value   string `json:"value"`
}

// Config wires a provider.
type Config struct {
	ID string
	// Dir is for the provider's notes and restore points. It is made when there is the first.
	Dir string
	// APIURL and SandboxURL are E2B's own if they are empty.
	APIURL, SandboxURL string
	// Key returns the key of a box, and on the leader also of one that has ended. A *protocol.Error says that there is none.
	Key func(ctx context.Context, box string) (Key, error)
	Log *slog.Logger

	template string // for a box that names none
	// renewal is how often a sandbox's lease is renewed, and settling how long a create that got no answer may still land.
	renewal, settling time.Duration
}

type cloud struct {
	Config
	hosts hosts
	http  *http.Client
	notes notes
	// open ends with Close, and with it all links.
	open  context.Context
	close context.CancelFunc
	work  sync.WaitGroup

	mu    sync.Mutex
	boxes map[provider.Ref]*box
	// listedBy has, for each sandbox of the last List, the box whose key found it.
	listedBy map[provider.Ref]string
}

var (
	_ provider.Sleeper = (*cloud)(nil)
	_ provider.Keeper  = (*cloud)(nil)
	_ Collector        = (*cloud)(nil)
)

// New returns the provider without dialing, or touching the disk.
func New(config Config) (provider.Provider, error) {
	hosts, err := hostsOf(config.APIURL, config.SandboxURL)
	if err != nil {
		return nil, err
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.renewal, config.settling = cmp.Or(config.renewal, lease/5), cmp.Or(config.settling, 15*time.Second)
	c := &cloud{Config: config, hosts: hosts, http: newHTTPClient(), notes: notes{dir: config.Dir}, boxes: map[provider.Ref]*box{}}
	c.open, c.close = context.WithCancel(context.Background())
	return c, nil
}

func (c *cloud) ID() string { return c.Config.ID }

func (c *cloud) Abilities() provider.Abilities {
	return provider.Abilities{Pause: true, Ports: true, Sync: true, AllowList: true}
}

// Check tries the keys that boxes have used. None of its findings keeps other providers from working, so none is a failure.
func (c *cloud) Check(ctx context.Context) []protocol.Check {
	check := protocol.Check{Name: c.ID(), Status: protocol.CheckOK, Detail: "it answers, and takes the keys that boxes have used"}
	accounts, err := c.accounts(ctx)
	for _, account := range accounts {
		_, listErr := account.page(ctx, nil, "")
		err = cmp.Or(err, listErr)
	}
	switch {
	case err != nil:
		check = providerkit.Finding(c.ID(), protocol.CheckLimited, err, "check that this machine reaches "+c.hosts.api)
	case len(accounts) == 0 && c.ID() == Alias:
		return nil
	case len(accounts) == 0:
		check.Detail = "not in use: no box has given it a key"
	}
	return []protocol.Check{check}
}

// accountOf returns the API as a box's key may use it.
func (c *cloud) accountOf(ctx context.Context, box string) (account, error) {
	key, err := c.Key(ctx, box)
	if err == nil && !isToken(key.Value) {
		err = protocol.Errorf(protocol.CodeProviderFailed, keyRemedy, "the secret %s has a space or another character that no key of E2B's has", key.Account)
	}
	return account{cloud: c, key: key, box: box}, err
}

// accounts returns those that have made a sandbox from here, and whose key is still to be had.
func (c *cloud) accounts(ctx context.Context) (all []account, _ error) {
	boxes, err := c.notes.keyBoxes()
	for _, box := range boxes {
		found, keyErr := c.accountOf(ctx, box)
		if keyErr == nil {
			all = append(all, found)
		} else if !isKeyless(keyErr) {
			err = keyErr
		}
	}
	return all, err
}

// Collector is a provider whose List can also find the sandboxes that other nodes have made.
type Collector interface {
	// NoteAccount has List use an account, with a box's key. Only a new box takes the place of an earlier one for that.
	NoteAccount(account, box string, isNew bool) error
}

func (c *cloud) NoteAccount(account, box string, isNew bool) error {
	return c.notes.addAccount(account, box, isNew)
}

func isKeyless(err error) bool {
	code := protocol.CodeOf(err)
	return code == protocol.CodeSecretNotFound || code == protocol.CodeForbidden
}

// List leaves out no account that answers, but fails if one does not.
func (c *cloud) List(ctx context.Context) (refs []provider.Ref, _ error) {
	accounts, err := c.accounts(ctx)
	listedBy := map[provider.Ref]string{}
	for _, account := range accounts {
		found, listErr := account.list(ctx, map[string]string{markProvider: c.ID()})
		err = cmp.Or(err, listErr)
		for _, sandbox := range found {
			if ref, marked := refOf(sandbox.Metadata); marked && listedBy[ref] == "" {
				refs, listedBy[ref] = append(refs, ref), account.box
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listedBy = listedBy
	return refs, err
}

func (c *cloud) Close() error {
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	c.work.Wait()
	c.http.CloseIdleConnections()
	return nil
}

// spawn runs a task that Close waits for, unless that has begun.
func (c *cloud) spawn(task func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() == nil {
		c.work.Go(task)
	}
	return c.open.Err() == nil
}

func rest(ctx context.Context, length time.Duration, orUntil <-chan struct{}) error {
	select {
	case <-ctx.Done():
	case <-orUntil:
	case <-time.After(length):
	}
	return ctx.Err()
}
