package envfile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
)

// The sections that berth writes. No block can have such a name.
const (
	baseSection     = "berth:base"
	packagesSection = "berth:packages"
)

// Section is a named part of a Dockerfile. A block's Text has passed Clean.
type Section struct{ Name, Text string }

// Composition is a Dockerfile in parts, of which the first names the base.
type Composition []Section

// Hash returns the SHA-256 of a text.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Compose puts together a base image, the npm packages that a box was booted with, and blocks in the order of their names.
// Its bytes are promised: boxes are stamped with their hash.
func Compose(base string, packages []string, blocks []Section) Composition {
	c := Composition{{baseSection, "FROM " + base + "\n"}}
	if len(packages) > 0 {
		install := []string{"npm", "install", "--global", "--prefix=/usr/local", "--no-audit", "--no-fund", "--no-update-notifier", "--"}
		args, _ := json.Marshal(append(install, packages...)) // strings always encode
		c = append(c, Section{packagesSection, "RUN " + string(args) + "\n"})
	}
	return append(c, slices.SortedFunc(slices.Values(blocks), func(a, b Section) int { return strings.Compare(a.Name, b.Name) })...)
}

// String returns the Dockerfile.
func (c Composition) String() string {
	parts := make([]string, len(c))
	for i, section := range c {
		parts[i] = "# section " + section.Name + "\n" + section.Text
	}
	return strings.Join(parts, "\n")
}

// Hashes returns that of each section's text.
func (c Composition) Hashes() []events.Section {
	hashes := make([]events.Section, len(c))
	for i, section := range c {
		hashes[i] = events.Section{Name: section.Name, Hash: Hash(section.Text)}
	}
	return hashes
}
