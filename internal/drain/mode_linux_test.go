package drain

import (
	"io/fs"
	"os"
	"testing"
)

// Any umask leaves the owner's bit for execution, which the mode does not have.
func TestSocketFileNeverHasMoreThanItsMode(t *testing.T) {
	path, config := t.TempDir()+"/s", Config{Mode: new(fs.FileMode(0o600))}
	s, err := config.bind(t.Context(), "unix:"+path)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Listener.Close()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm()&^0o600 != 0 {
		t.Errorf("straight after the bind the file is %v, %v", info, err)
	}
}
