// Package conformance has only tests. They hold httpserver and grpcserver to the
// same table of cases, over every protocol and real sockets.
package conformance
