# reeve policy test github-pull-requests.yaml --preset github-pull-requests:acme/app
- request: { method: POST, url: "https://api.github.com/repos/Acme/App/pulls" }
  expect: allow
- request: { method: PATCH, url: "https://api.github.com/repos/acme/app/pulls/7" }
  expect: allow
- request: { method: GET, url: "https://api.github.com/repos/acme/app/pulls/7/files" }
  expect: allow
- request: { method: POST, url: "https://api.github.com/repos/acme/app/issues/7/comments" }
  expect: allow
- request: { method: POST, url: "https://api.github.com/repos/acme/app/pulls/7/reviews", body: { event: COMMENT } }
  expect: allow
- request: { method: POST, url: "https://api.github.com/repos/acme/app/pulls/7/reviews", body: { event: APPROVE } }
  expect: deny
- request: { method: PUT, url: "https://api.github.com/repos/acme/app/pulls/7/merge" }
  expect: deny
- request: { method: POST, url: "https://api.github.com/repos/acme/other/pulls" }
  expect: deny
- request: { method: GET, url: "https://api.github.com/repos/acme/app/actions/secrets" }
  expect: deny
- request: { method: POST, url: "https://api.github.com/graphql", body: { query: "{ viewer { login } }" } }
  expect: deny
- request: { method: POST, url: "https://github.com/acme/app.git/git-upload-pack" }
  expect: allow
- request: { method: POST, url: "https://github.com/acme/app.git/git-receive-pack" }
  expect: deny
