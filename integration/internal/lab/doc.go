// Package lab makes networks with a real round trip for the tests and the benchmark.
//
// A [Network] is two network namespaces joined by TUN devices, so the kernel measures
// its delay and repairs its losses as it would between two machines. It touches none
// of the machine's own interfaces, and needs Linux, root and iproute2. A [Proxy] adds
// a delay that the kernel cannot see.
package lab
