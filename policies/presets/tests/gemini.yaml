# reeve policy test gemini.yaml --preset gemini
- request: { method: POST, url: "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse" }
  expect: allow
- request: { method: POST, url: "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:countTokens" }
  expect: allow
- request: { method: POST, url: "https://generativelanguage.googleapis.com/upload/v1beta/files" }
  expect: deny
- request: { method: POST, url: "https://generativelanguage.googleapis.com/v1beta/tunedModels" }
  expect: deny
- request: { method: POST, url: "https://play.googleapis.com/log" }
  expect: deny
- request: { file: "${workdir}/src/main.rs", access: write }
  expect: allow
- request: { file: "${workdir}/.gemini/settings.json", access: write }
  expect: deny
- request: { file: "~/.gemini/oauth_creds.json", access: read }
  expect: deny
