// Package integration has only tests. They start real processes on loopback, send
// them real signals, and put real peers in front of them. They run on Linux.
//
// A test whose peer is not installed is skipped, or fails if CI is set.
package integration
