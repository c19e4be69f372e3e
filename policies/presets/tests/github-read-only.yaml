# reeve policy test github-read-only.yaml --preset github-read-only
- request: { method: GET, url: "https://api.github.com/repos/acme/app/issues" }
  expect: allow
- request: { method: POST, url: "https://api.github.com/repos/acme/app/issues" }
  expect: deny
- request: { method: POST, url: "https://api.github.com/graphql", body: { query: "{ viewer { login } }" } }
  expect: allow
- request: { method: POST, url: "https://api.github.com/graphql", body: { query: "mutation { addStar }" } }
  expect: deny
- request: { method: GET, url: "https://github.com/acme/app.git/info/refs?service=git-upload-pack" }
  expect: allow
- request: { method: POST, url: "https://github.com/acme/app.git/git-upload-pack" }
  expect: allow
- request: { method: GET, url: "https://github.com/acme/app.git/info/refs?service=git-receive-pack" }
  expect: deny
- request: { method: POST, url: "https://github.com/acme/app.git/git-receive-pack" }
  expect: deny
- request: { method: GET, url: "https://raw.githubusercontent.com/acme/app/main/README.md" }
  expect: allow
