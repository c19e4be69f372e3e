# Where things are. What is allowed is the policy's job. An edit applies within a second.
version: 1
policy: policy.yaml

servers:
  # From Cursor: ~/.cursor/mcp.json
  notes:
    command: [/srv/bin/mcp-fixture]
    cwd: "~/"
    env:
      NO_PROXY: "127.0.0.1"
      SSL_CERT_FILE: /dev/null

# How long a list of tools waits for a server that is still starting.
limits: { list_timeout: 10s }

# Lets a refused agent ask you for a rule.
# advisor: { enabled: true }
