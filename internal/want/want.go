// Package want holds the few assertions that tests share. Each ends the test if it does not hold.
package want

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
)

// NoError wants err to be nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal wants two values to be deeply equal.
func Equal[T any](t testing.TB, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("\n   got %.4000s\nwanted %.4000s", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", wanted))
	}
}

// Contains wants text to hold a part.
func Contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}

// Code wants a failure with that code, a message and a remedy, and returns it.
func Code(t testing.TB, err error, code protocol.Code) protocol.Error {
	t.Helper()
	failure, coded := errors.AsType[*protocol.Error](err)
	if !coded || failure.Code != code || failure.Message == "" || failure.Remedy == "" {
		t.Fatalf("got the error %v, and wanted %s with a message and a remedy", err, code)
	}
	return *failure
}
