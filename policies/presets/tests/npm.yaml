# reeve policy test npm.yaml --preset npm
- request: { method: GET, url: "https://registry.npmjs.org/left-pad" }
  expect: allow
- request: { method: GET, url: "https://registry.npmjs.org/@scope%2fpkg" }
  expect: allow
- request: { method: GET, url: "https://registry.npmjs.org/@scope/pkg/-/pkg-1.0.0.tgz" }
  expect: allow
- request: { method: POST, url: "https://registry.npmjs.org/-/npm/v1/security/advisories/bulk" }
  expect: allow
- request: { method: PUT, url: "https://registry.npmjs.org/left-pad" }
  expect: deny
- request: { method: GET, url: "https://registry.npmjs.org/-/npm/v1/tokens" }
  expect: deny
- request: { method: GET, url: "https://registry.npmjs.org/a/..%2f-/whoami" }
  expect: deny
