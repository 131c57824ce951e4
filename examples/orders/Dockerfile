# Build from the repository's root:
#   docker build -f examples/orders/Dockerfile -t orders .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /orders ./examples/orders && mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# SQLite needs somewhere to write.
COPY --from=build --chown=65532:65532 /empty /tmp
COPY --from=build /orders /orders
USER 65532:65532

ENV HTTP_ADDR=:8080
ENV ADMIN_ADDR=:8081
ENV GRPC_ADDR=:9090
EXPOSE 8080 8081 9090

HEALTHCHECK --interval=10s --timeout=6s CMD ["/orders", "probe", "http://127.0.0.1:8081/readyz"]

# The exec form, so that the program gets the signal and not a shell.
ENTRYPOINT ["/orders"]
