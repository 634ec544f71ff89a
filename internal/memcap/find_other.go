//go:build !linux

package memcap

import "math"

func find() int64 { return math.MaxInt64 }
