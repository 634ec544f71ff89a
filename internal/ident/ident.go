// Package ident makes random identifiers, and the request keys that follow from others.
package ident

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
)

// Length is the number of characters in an identifier, which makes 60 random bits.
const Length = 12

// New returns random lower-case letters and digits.
func New() string { return strings.ToLower(rand.Text()[:Length]) }

// Derive returns the request key for one step of a change that has several, whatever the length of the change's own.
func Derive(key, step string) string {
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%.40s~%x/%s", key, sum[:8], step)
}
