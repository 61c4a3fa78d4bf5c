FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/tdscache ./cmd/tdscache \
    && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/tdscache /usr/local/bin/tdscache
# A new volume takes its owner from this folder.
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
VOLUME /data
# Loopback cannot be reached from outside a container. The status page stays there until --http moves it.
ENV TDSCACHE_DATA_DIR=/data TDSCACHE_LISTEN=:14330
EXPOSE 14330
ENTRYPOINT ["/usr/local/bin/tdscache"]
CMD ["serve"]
