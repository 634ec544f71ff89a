// Package protocol defines what programs say to a berth server and what they get back: requests, answers, errors, and
// the frames of an exec's stream.
//
//	_, err := c.Box(ctx, "build")
//	if protocol.CodeOf(err) == protocol.CodeBoxNotFound {
//		// No box ever had that name.
//	}
//
// JSON field names and error codes keep their meaning in every later release.
package protocol
