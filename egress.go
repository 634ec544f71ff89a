package berth

import (
	"cmp"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/egress"
)

// maxSlots keeps the pool within one event.
const maxSlots = 256

// EgressConfig says how boxes reach the network.
type EgressConfig struct {
	// HostAliases are NAME=ADDR or NAME=ADDR:PORT. A box that allows the name reaches that address, even a private one.
	// The default is BERTH_HOST_ALIAS, split at commas.
	HostAliases []string
	// Pool lists the source addresses that boxes can ask for, as ID=ADDR, or as ID=ADDR=PUBLIC where others see another.
	// The default is BERTH_EGRESS_POOL, split at commas.
	Pool []string
	// ImageRegistries are HOST or HOST:PORT. Members pull from them as admins do: at any address, and with the node's
	// credentials. The default is BERTH_IMAGE_REGISTRY, split at commas.
	ImageRegistries []string
}

func (c EgressConfig) registries() []string { return listOr(c.ImageRegistries, "BERTH_IMAGE_REGISTRY") }

func (c EgressConfig) checkRegistries() error {
	for _, host := range c.registries() {
		if parsed, err := url.Parse("//" + host); err != nil || host == "" || parsed.Host != host || strings.Contains(host, "*") {
			return protocol.Errorf(protocol.CodeInvalidRequest, "give it as in ghcr.io or 10.0.0.5:5000", "the image registry %.100q is not a host, or a host and a port", host)
		}
	}
	return nil
}

func listOr(given []string, variable string) []string {
	if len(given) > 0 {
		return given
	}
	return strings.FieldsFunc(os.Getenv(variable), func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

func (c EgressConfig) aliases() (map[string]netip.AddrPort, error) {
	aliases := map[string]netip.AddrPort{}
	for _, text := range listOr(c.HostAliases, "BERTH_HOST_ALIAS") {
		name, target, _ := strings.Cut(text, "=")
		name, target = egress.Canonical(name), strings.Replace(target, "localhost", "127.0.0.1", 1)
		to, err := netip.ParseAddrPort(target)
		if bare, bareErr := netip.ParseAddr(strings.Trim(target, "[]")); bareErr == nil {
			to, err = netip.AddrPortFrom(bare, 0), nil
		}
		if _, twice := aliases[name]; err != nil || twice || !egress.IsName(name) {
			return nil, protocol.Errorf(protocol.CodeInvalidRequest, "give each name once, as in db.internal=10.0.0.5 or api.test=127.0.0.1:8080",
				"the host alias %.100q is not a new name and an IP address", text)
		}
		aliases[name] = to
	}
	return aliases, nil
}

// pool returns the slots in the order given, and the local address of each.
func (c EgressConfig) pool() (slots []events.EgressAddress, sources map[events.EgressAddress]netip.Addr, _ error) {
	sources = map[events.EgressAddress]netip.Addr{}
	for _, text := range listOr(c.Pool, "BERTH_EGRESS_POOL") {
		id, addresses, _ := strings.Cut(text, "=")
		local, public, _ := strings.Cut(addresses, "=")
		source, sourceErr := netip.ParseAddr(local)
		seen, seenErr := netip.ParseAddr(cmp.Or(public, local))
		slot := events.EgressAddress{ID: id, PublicIP: seen.Unmap().String()}
		repeats := func(other events.EgressAddress) bool { return other.ID == id || other.PublicIP == slot.PublicIP }
		switch {
		case sourceErr != nil || seenErr != nil || source.IsUnspecified() || !egress.IsSlotID(id):
			return nil, nil, protocol.Errorf(protocol.CodeInvalidRequest,
				"write ID=ADDR or ID=ADDR=PUBLIC, with an id of up to 8 letters and digits", "the source address %.100q is malformed", text)
		case slices.ContainsFunc(slots, repeats) || len(slots) == maxSlots:
			return nil, nil, protocol.Errorf(protocol.CodeInvalidRequest, "give each id and each public address once, and no more than 256",
				"the source address %.100q does not fit the pool", text)
		}
		slots, sources[slot] = append(slots, slot), source.Unmap()
	}
	return slots, sources, nil
}
