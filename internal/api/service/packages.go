package service

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/egress"
)

const (
	npmRegistry      = "https://registry.npmjs.org/"
	maxPackages      = 64
	maxPackageLength = 256
)

// checkPackages refuses an install that could only fail. It is here, since the rules do not see a box's environment.
func checkPackages(r protocol.BootRequest) error {
	malformed := func(name string) bool {
		return name == "" || len(name) > maxPackageLength || strings.ContainsFunc(name, unicode.IsControl)
	}
	switch {
	case len(r.Packages) == 0:
		return nil
	case len(r.Packages) > maxPackages || slices.ContainsFunc(r.Packages, malformed):
		return protocol.Errorf(protocol.CodeInvalidRequest, "name them as npm does, such as prettier@3",
			"a box may install %d packages, each named by 1 to %d characters on one line", maxPackages, maxPackageLength)
	}
	named := npmRegistry
	for _, pair := range r.Env {
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, "npm_config_registry") {
			named = value
		}
	}
	registry, err := url.Parse(named)
	if err != nil || registry.Hostname() == "" {
		return protocol.Errorf(protocol.CodeInstallFailed, "give it as https://HOST/", "the box's NPM_CONFIG_REGISTRY is not a URL")
	}
	port, _ := strconv.Atoi(cmp.Or(registry.Port(), map[string]string{"http": "80", "https": "443"}[registry.Scheme]))
	if !egress.Permits(r.Allow, registry.Hostname(), port) {
		return protocol.Errorf(protocol.CodeInstallFailed, "add it to network.egress in the manifest, or give --allow "+registry.Host,
			"the packages cannot be installed, as the box may not reach their registry, %.200s", registry.Host)
	}
	return nil
}
