package client

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
)

// A Request is one request or call.
type Request struct {
	// Path has the query too. For gRPC it is the method's full name, and Body is in protobuf's binary form.
	Method, Path string
	Header       http.Header
	Body         []byte
	// WebSocket asks an HTTP/1.1 server for one, and sends Body as its first message.
	WebSocket bool
	// KeepOpen leaves the client's side of a gRPC stream open after the message.
	KeepOpen bool
	// Began, if set, is called when the header of the response has come, or gRPC's first reply.
	Began func(Response)
	// Sink, if set, is given the body of the response.
	Sink io.Writer
}

func (r Request) begin(head Response) {
	if r.Began != nil {
		r.Began(head)
	}
}

func (r Request) sink() io.Writer {
	if r.Sink == nil {
		return io.Discard
	}
	return r.Sink
}

// A Response is what the server answered.
type Response struct {
	Status Status
	// Detail is the message of a gRPC status, and Header is nil for gRPC.
	Detail string
	Header http.Header
	// Size counts the bytes of the body.
	Size int64
}

// A Status is HTTP's status or, below 100, gRPC's code.
type Status int

// IsGRPC reports whether the status is one of gRPC's codes.
func (s Status) IsGRPC() bool { return s < http.StatusContinue }

// IsSuccess reports whether the status is 2xx or gRPC's OK.
func (s Status) IsSuccess() bool { return s == Status(codes.OK) || s/100 == 2 }

// IsServerError reports whether the status is 5xx or any of gRPC's errors.
func (s Status) IsServerError() bool {
	return s >= http.StatusInternalServerError || s.IsGRPC() && !s.IsSuccess()
}

func (s Status) String() string {
	if s.IsGRPC() {
		return codes.Code(s).String()
	}
	return strings.TrimSpace(fmt.Sprint(int(s), " ", http.StatusText(int(s))))
}
