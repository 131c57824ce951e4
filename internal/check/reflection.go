package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lastcall/lastcall/internal/check/client"
)

// oldReflection has the same messages as version 1. Some servers, such as Python's, offer only this one.
const oldReflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"

// maxProtoFiles bounds what a server can make the check fetch.
const maxProtoFiles = 1000

// describeMethod learns by reflection whether the target's method streams, and encodes a message that was
// given as JSON. Only such a message makes a failure an error.
func (t *Target) describeMethod(ctx context.Context) error {
	service, name, _ := strings.Cut(strings.TrimPrefix(t.Path, "/"), "/")
	files, err := t.fetchFiles(ctx, service)
	var found protoreflect.Descriptor
	if err == nil {
		found, err = files.FindDescriptorByName(protoreflect.FullName(service + "." + name))
	}
	method, ok := found.(protoreflect.MethodDescriptor)
	if !ok {
		if !t.json {
			return nil
		}
		return halt{Inconclusive, "reflection does not describe " + t.label() + ": check the method's name, and turn reflection on or give the message in protobuf's binary form", err}
	}
	t.mayStream = method.IsStreamingServer()
	t.keepOpen = method.IsStreamingServer() && method.IsStreamingClient()
	if !t.json {
		return nil
	}
	message := dynamicpb.NewMessage(method.Input())
	if err := (protojson.UnmarshalOptions{Resolver: dynamicpb.NewTypes(files)}).Unmarshal(t.Body, message); err != nil {
		return halt{Inconclusive, fmt.Sprintf("the message for %s is not a valid %s", t.label(), method.Input().FullName()), err}
	}
	t.Body, err = proto.Marshal(message)
	return err
}

// fetchFiles returns the file that defines a service, with all that it imports.
func (t *Target) fetchFiles(ctx context.Context, service string) (*protoregistry.Files, error) {
	set := new(descriptorpb.FileDescriptorSet)
	request := &reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
	}
	for range maxProtoFiles {
		reply, err := t.reflect(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, data := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
			file := new(descriptorpb.FileDescriptorProto)
			if err := proto.Unmarshal(data, file); err != nil {
				return nil, err
			}
			if !hasFile(set, file.GetName()) {
				set.File = append(set.File, file)
			}
		}
		missing := missingImport(set)
		if missing == "" {
			break
		}
		request.MessageRequest = &reflectionpb.ServerReflectionRequest_FileByFilename{FileByFilename: missing}
	}
	return protodesc.NewFiles(set)
}

func (t *Target) reflect(ctx context.Context, request *reflectionpb.ServerReflectionRequest) (*reflectionpb.ServerReflectionResponse, error) {
	reply := new(reflectionpb.ServerReflectionResponse)
	err := call(ctx, t.direct(), reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName, request, reply)
	if hasStatus(err, client.Status(codes.Unimplemented)) {
		err = call(ctx, t.direct(), oldReflection, request, reply)
	}
	if refusal := reply.GetErrorResponse(); err == nil && refusal != nil {
		err = errors.New(refusal.GetErrorMessage())
	}
	return reply, err
}

func hasFile(set *descriptorpb.FileDescriptorSet, name string) bool {
	return slices.ContainsFunc(set.GetFile(), func(f *descriptorpb.FileDescriptorProto) bool { return f.GetName() == name })
}

func missingImport(set *descriptorpb.FileDescriptorSet) string {
	for _, file := range set.GetFile() {
		for _, name := range file.GetDependency() {
			if !hasFile(set, name) {
				return name
			}
		}
	}
	return ""
}
