version: "2"
linters:
  default: standard
  enable: [copyloopvar, durationcheck, errorlint, intrange, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    errcheck:
      # A deferred Close of something that was only read has nothing to report.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (net.PacketConn).Close
        - (*google.golang.org/grpc.ClientConn).Close
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-strings
        - name: error-naming
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
