# reeve policy test claude-code.yaml --preset claude-code
- request: { method: POST, url: "https://api.anthropic.com/v1/messages?beta=true" }
  expect: allow
- request: { method: HEAD, url: "https://api.anthropic.com/api/hello" }
  expect: allow
- request: { method: GET, url: "https://api.anthropic.com/api/claude_code/settings" }
  expect: allow
- request: { method: POST, url: "https://api.anthropic.com/v1/files" }
  expect: deny
- request: { method: POST, url: "https://api.anthropic.com/api/oauth/claude_cli/create_api_key" }
  expect: deny
- request: { method: POST, url: "https://api.anthropic.com/api/event_logging/v2/batch" }
  expect: deny
- request: { method: POST, url: "https://platform.claude.com/v1/oauth/token" }
  expect: deny
- request: { file: "${workdir}/src/main.rs", access: write }
  expect: allow
- request: { file: "~/.claude/CLAUDE.md", access: read }
  expect: allow
- request: { file: "~/.local/bin/claude", access: write }
  expect: deny
- request: { file: "${workdir}/.claude/settings.json", access: write }
  expect: deny
- request: { file: "~/.claude/.credentials.json", access: read }
  expect: deny
