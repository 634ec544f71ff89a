// Package conversation keeps the messages that people and agents exchange about a box, and where each exchange came from.
package conversation
