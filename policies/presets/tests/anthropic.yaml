# reeve policy test anthropic.yaml --preset anthropic
- request: { method: POST, url: "https://api.anthropic.com/v1/messages?beta=true" }
  expect: allow
- request: { method: POST, url: "https://api.anthropic.com/v1/messages/count_tokens" }
  expect: allow
- request: { method: GET, url: "https://api.anthropic.com/v1/models" }
  expect: allow
- request: { method: POST, url: "https://api.anthropic.com/v1/files" }
  expect: deny
- request: { method: POST, url: "https://api.anthropic.com/v1/messages/batches" }
  expect: deny
- request: { method: GET, url: "https://api.anthropic.com/v1/organizations/api_keys" }
  expect: deny
