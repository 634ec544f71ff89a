package gateway

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"net/netip"
	"sync"

	"github.com/berthworks/berth/workers/provider"
)

// maxNames is how many names can have an address in one run of a box. None is ever given to another name.
const maxNames = 8192

var errTooManyNames = errors.New("the box has looked up too many names")

// nameTable pairs names with made-up addresses. The same names in the same order always get the same ones.
type nameTable struct {
	mu        sync.Mutex
	addresses map[string]netip.Addr
	names     map[netip.Addr]string
}

// addressOf has a new name kept before anything can learn its address.
func (t *nameTable) addressOf(name string, keep func(string) error) (netip.Addr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if address, known := t.addresses[name]; known {
		return address, nil
	}
	if len(t.addresses) >= maxNames {
		return netip.Addr{}, errTooManyNames
	}
	if err := keep(name); err != nil {
		return netip.Addr{}, err
	}
	if t.addresses == nil {
		t.addresses, t.names = map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	// By hash, so that a name nearly always has the same address after a restart, and in a fork.
	hash := fnv.New32a()
	hash.Write([]byte(name))
	for next, octets := uint16(hash.Sum32()), provider.NameRange().Addr().As4(); ; next++ {
		binary.BigEndian.PutUint16(octets[2:], next)
		if address := netip.AddrFrom4(octets); t.names[address] == "" {
			t.addresses[name], t.names[address] = address, name
			return address, nil
		}
	}
}

// nameOf returns "" for an address that was never given out.
func (t *nameTable) nameOf(address netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.names[address]
}
