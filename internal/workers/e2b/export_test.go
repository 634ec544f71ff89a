package e2b

import (
	"os"
	"time"
)

// UseGuest puts a smaller program than the test's own into sandboxes.
func UseGuest(path string) { openGuest = func(string) (*os.File, error) { return os.Open(path) } }

// ForTests renews a lease at each probe, and waits only briefly for a late sandbox.
func (c Config) ForTests(template string) Config {
	c.template, c.renewal, c.settling = template, time.Nanosecond, time.Millisecond
	return c
}
