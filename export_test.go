package berth

import "time"

func (c Config) WithPatience(patience time.Duration) Config {
	c.patience = patience
	return c
}

func (c Config) WithClock(now func() time.Time) Config {
	c.now = now
	return c
}
