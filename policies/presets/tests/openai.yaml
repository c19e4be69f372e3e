# reeve policy test openai.yaml --preset openai
- request: { method: POST, url: "https://api.openai.com/v1/responses" }
  expect: allow
- request: { method: POST, url: "https://api.openai.com/v1/chat/completions" }
  expect: allow
- request: { method: GET, url: "https://api.openai.com/v1/models" }
  expect: allow
- request: { method: POST, url: "https://api.openai.com/v1/files" }
  expect: deny
- request: { method: DELETE, url: "https://api.openai.com/v1/models/tuned" }
  expect: deny
- request: { method: GET, url: "https://api.openai.com/v1/organization/admin_api_keys" }
  expect: deny
