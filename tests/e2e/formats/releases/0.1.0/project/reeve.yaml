version: 1
policy: policy.yaml
audit: { max_file_bytes: 2KiB }
servers:
  main:
    command: [/srv/bin/mcp-fixture, --raw-tool, '{"name": "note", "description": "Takes a note", "inputSchema": {"type": "object"}}']
advisor: { enabled: true }
