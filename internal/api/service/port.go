package service

// PortParts is what the service keeps for this part of the product.
type PortParts struct{}

func portOps() []Op { return nil }
