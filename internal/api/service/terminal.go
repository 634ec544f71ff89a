package service

// TerminalParts is what the service keeps for this part of the product.
type TerminalParts struct{}

func terminalOps() []Op { return nil }
