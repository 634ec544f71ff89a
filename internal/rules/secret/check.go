package secret

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

const (
	// MaxValue is the most bytes in a secret.
	MaxValue = 32 << 10

	maxName   = 128
	maxHosts  = 16
	httpPort  = 80
	httpsPort = 443

	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
)

func invalid(remedy, format string, args ...any) error {
	return protocol.Errorf(protocol.CodeInvalidRequest, remedy, format, args...)
}

// checkName does not quote the name, which may be a value in the wrong place.
func checkName(name string) error {
	if name == "" || len(name) > maxName || strings.Trim(name, lower+strings.ToUpper(lower)+digits+"_") != "" || strings.Contains(digits, name[:1]) {
		return invalid("use a name such as MODEL_KEY; the value goes to standard input of `berth secret set`",
			"a secret's name is that of a variable: up to %d letters, digits and '_', the first no digit", maxName)
	}
	return nil
}

// Check refuses a request that no state would accept, and returns its bindings.
func Check(r protocol.SecretRequest) (bindings []events.Binding, _ error) {
	switch err := checkName(r.Name); {
	case err != nil:
		return nil, err
	case r.Value == "":
		return nil, invalid("give it on standard input", "the value of %s is empty", r.Name)
	case len(r.Value) > MaxValue:
		return nil, protocol.Errorf(protocol.CodeRequestTooLarge, "copy large files in with `berth cp`", "a secret may have %d KiB", MaxValue>>10)
	case strings.ContainsAny(r.Value, "\x00\r\n"):
		return nil, invalid("store it on one line, in base64 if need be", "the value of %s has a line break or a NUL", r.Name)
	case len(r.Hosts) > 0 && strings.ContainsFunc(r.Value, isUnfitForHeader):
		return nil, invalid("copy it again, without that", "the value of %s has a control character, which no header can carry", r.Name)
	case len(r.Hosts) > maxHosts:
		return nil, protocol.Errorf(protocol.CodeRequestTooLarge, "name fewer", "a secret may be bound to %d hosts", maxHosts)
	}
	for _, text := range r.Hosts {
		binding, err := parseBinding(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(bindings, binding) {
			bindings = append(bindings, binding)
		}
	}
	return bindings, nil
}

func parseBinding(text string) (events.Binding, error) {
	const remedy = "give one host's name, such as api.example.com, api.example.com:8443 or http://build.example:8080"
	rest, plaintext := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "http://")
	binding := events.Binding{Port: httpPort, Plaintext: plaintext}
	if !plaintext {
		rest, binding.Port = strings.TrimPrefix(rest, "https://"), httpsPort
	}
	if strings.Contains(rest, "://") {
		return binding, invalid(remedy, "a secret cannot be bound to %.100q: its scheme must be http or https", text)
	}
	host, port, hasPort := strings.Cut(strings.TrimSuffix(rest, "/"), ":")
	if binding.Host = strings.TrimSuffix(host, "."); !isHostName(binding.Host) {
		return binding, invalid(remedy, "a secret cannot be bound to %.100q: that is no host's name, or has a wildcard or a path", text)
	}
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if binding.Port = int(number); err != nil || number == 0 {
			return binding, invalid(remedy, "a secret cannot be bound to %.100q: its port must be from 1 to 65535", text)
		}
	}
	return binding, nil
}

func isHostName(host string) bool {
	_, notAddress := netip.ParseAddr(host)
	return notAddress != nil && len(host) <= 253 && !slices.ContainsFunc(strings.Split(host, "."), func(label string) bool {
		return label == "" || len(label) > 63 || strings.Trim(label, lower+digits+"-_") != ""
	})
}

func formatBinding(binding events.Binding) string {
	text, usual := binding.Host, httpsPort
	if binding.Plaintext {
		text, usual = "http://"+text, httpPort
	}
	if binding.Port != usual {
		text += ":" + strconv.Itoa(binding.Port)
	}
	return text
}
