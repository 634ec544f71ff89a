package service

// EgressParts is what the service keeps for this part of the product.
type EgressParts struct{}

func egressOps() []Op { return nil }
