version: 2
project_name: holdpoint
dist: dist/release
builds:
- main: ./cmd/holdpoint
  env: [CGO_ENABLED=0]
  goos: [linux, darwin]
  goarch: [amd64, arm64]
  ldflags: ["-s -w -X github.com/holdpoint/holdpoint/internal/version.stamped={{ .Version }}"]
  mod_timestamp: "{{ .CommitTimestamp }}"
archives:
- files: [README.md, CHANGELOG.md]
checksum:
  name_template: checksums.txt
changelog:
  disable: true
release:
  disable: true
krews:
- name: holdpoint
  short_description: Decide on the tool calls that AI agents are waiting to make
  description: Lists, shows, approves and rejects the tool calls that Holdpoint holds, and starts and follows runs.
  url_template: "{{ .Env.RELEASE_URL }}/{{ .ArtifactName }}"
  skip_upload: true
  repository: {owner: holdpoint, name: holdpoint}
