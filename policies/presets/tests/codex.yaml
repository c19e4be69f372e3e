# reeve policy test codex.yaml --preset codex
- request: { method: POST, url: "https://api.openai.com/v1/responses" }
  expect: allow
- request: { method: WEBSOCKET_TEXT, url: "https://api.openai.com/v1/responses" }
  expect: allow
- request: { method: POST, url: "https://chatgpt.com/backend-api/codex/responses" }
  expect: allow
- request: { method: GET, url: "https://chatgpt.com/backend-api/codex/models?client_version=1.0.0" }
  expect: allow
- request: { method: POST, url: "https://api.openai.com/v1/files" }
  expect: deny
- request: { method: GET, url: "https://chatgpt.com/backend-api/conversations" }
  expect: deny
- request: { method: POST, url: "https://auth.openai.com/oauth/token" }
  expect: deny
- request: { file: "${workdir}/src/main.rs", access: write }
  expect: allow
- request: { file: "${workdir}/.codex/config.toml", access: write }
  expect: deny
- request: { file: "~/.codex/auth.json", access: read }
  expect: deny
