// Package reread lets a reader of the log say that it did not believe an answer, so that another replica gives the next.
package reread

import "context"

type key struct{}

// After marks a read that follows so many rejected answers.
func After(ctx context.Context, rejected int) context.Context {
	if rejected == 0 {
		return ctx
	}
	return context.WithValue(ctx, key{}, rejected)
}

// Rejected returns the count that After was given.
func Rejected(ctx context.Context) int {
	rejected, _ := ctx.Value(key{}).(int)
	return rejected
}
