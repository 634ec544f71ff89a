//go:build !linux || !(amd64 || arm64)

package local

import (
	"context"
	"runtime"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

const (
	unsupportedDetail = "local boxes need Linux on amd64 or arm64, and this is " + runtime.GOOS + " on " + runtime.GOARCH
	unsupportedRemedy = "use the provider docker, or run the berth server on Linux or in WSL 2"
)

// New returns a provider that refuses to boot, and says why.
func New(cfg Config) (provider.Provider, error) { return unsupported{cfg.id()}, nil }

type unsupported struct{ id string }

func (u unsupported) ID() string                  { return u.id }
func (unsupported) Abilities() provider.Abilities { return provider.Abilities{} }

func (u unsupported) Check(context.Context) []protocol.Check {
	if u.id != ID {
		return nil
	}
	return []protocol.Check{{Name: "kernel", Status: protocol.CheckLimited, Detail: unsupportedDetail, Remedy: unsupportedRemedy}}
}

func (unsupported) Boot(context.Context, provider.Spec) (provider.Instance, error) {
	return provider.Instance{}, protocol.Errorf(protocol.CodeIsolationUnavailable, unsupportedRemedy, unsupportedDetail)
}

func (unsupported) Connect(context.Context, provider.Ref) (provider.Box, error) {
	return nil, provider.ErrNoBox
}

func (unsupported) Probe(context.Context, provider.Ref) (provider.Status, error) {
	return provider.Status{}, provider.ErrNoBox
}

func (unsupported) Pause(context.Context, provider.Ref) error    { return provider.ErrNoBox }
func (unsupported) Resume(context.Context, provider.Ref) error   { return provider.ErrNoBox }
func (unsupported) Remove(context.Context, provider.Ref) error   { return nil }
func (unsupported) List(context.Context) ([]provider.Ref, error) { return nil, nil }
func (unsupported) Close() error                                 { return nil }
