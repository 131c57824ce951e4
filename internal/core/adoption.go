package core

// An Adoption is embedded in a server, and says whether that was serving before its app began. The app
// then stops it even if its Start fails or is never called. The zero value says that it was not.
//
// It has no exported name of its own to add to the API of the type that embeds it.
type Adoption struct{ adopted bool }

// Adopted returns the adoption of a server that is serving already.
func Adopted() Adoption { return Adoption{adopted: true} }

func (a Adoption) alreadyServing() bool { return a.adopted }

// AlreadyServing reports whether a lifecycle.Server embeds what [Adopted] returned, at any depth.
func AlreadyServing(server any) bool {
	s, ok := server.(interface{ alreadyServing() bool })
	defer func() { _ = recover() }() // A nil pointer is reported when its Start is called.
	return ok && s.alreadyServing()
}
