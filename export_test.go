package berth

import "time"

func (c Config) WithPatience(patience time.Duration) Config {
	c.patience = patience
	return c
}
