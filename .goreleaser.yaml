version: 2
project_name: tdscache

builds:
  - main: ./cmd/tdscache
    env: [CGO_ENABLED=0]
    goos: [linux, windows, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README*
      - docs/*
      - examples/tdscache.yaml

checksum:
  name_template: checksums.txt

release:
  draft: true
  github:
    owner: tdscache
    name: tdscache
