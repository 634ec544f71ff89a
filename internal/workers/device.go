package workers

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/berthworks/berth/internal/nodelink"
	noderules "github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/workers/provider"
)

// Taken is how a leader tells a device that boxes can now be booted on it.
var Taken = nodelink.Method[nodelink.None, nodelink.None]{Name: "host.taken"}

// DeviceConfig wires the Host of a person's own machine.
type DeviceConfig struct {
	Fingerprint string
	// Dir is for the boxes, which never see Home.
	Dir, Home string
	// AdmitMount refuses a path that no box may have.
	AdmitMount func(path string) error
	Logger     *slog.Logger
}

// NewDeviceHost returns a Host with local boxes, for a server that is trusted with nothing else of the machine.
func NewDeviceHost(config DeviceConfig) (*Host, error) {
	p, err := local.New(local.Config{Dir: config.Dir, Hide: []string{config.Home}, AdmitMount: config.AdmitMount, Log: config.Logger})
	if err != nil {
		return nil, err
	}
	return NewHost(HostConfig{
		Providers: []provider.Provider{p}, LentAs: noderules.DevicePrefix + config.Fingerprint, PublicPulls: true,
		Scratch: filepath.Join(config.Dir, "transit"), Logger: config.Logger,
	}), nil
}

// SleepAll ends the processes of every box that can sleep.
func (h *Host) SleepAll(ctx context.Context) (err error) {
	defer h.network.leaveAll()
	for _, p := range h.providers {
		sleeper, can := p.(provider.Sleeper)
		if !can {
			continue
		}
		refs, listErr := p.List(ctx)
		err = errors.Join(err, listErr)
		for _, ref := range refs {
			if failure := sleeper.Sleep(ctx, ref); !errors.Is(failure, provider.ErrNoBox) && !errors.Is(failure, provider.ErrAsleep) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}
