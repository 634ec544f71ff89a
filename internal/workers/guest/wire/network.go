package wire

// NetworkRequest is the second step of CallNetwork. Its Reply comes in one piece, with descriptors attached.
//
//	network   → Request  ← Reply  → NetworkRequest  ← Reply
type NetworkRequest struct {
	// Listen asks for the TCP listener. Otherwise the answer is the DNS socket, and a raw socket that gets the first
	// packet of each connection to a foreign address.
	Listen bool `json:"listen,omitzero"`
}
