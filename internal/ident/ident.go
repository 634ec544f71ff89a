// Package ident makes random identifiers.
package ident

import (
	"crypto/rand"
	"strings"
)

// Length is the number of characters in an identifier, which makes 60 random bits.
const Length = 12

// New returns random lower-case letters and digits.
func New() string { return strings.ToLower(rand.Text()[:Length]) }
