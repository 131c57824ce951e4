// Package compat tests the library with other people's packages that it does not import.
package compat
