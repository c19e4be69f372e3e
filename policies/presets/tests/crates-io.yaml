# reeve policy test crates-io.yaml --preset crates-io
- request: { method: GET, url: "https://index.crates.io/se/rd/serde" }
  expect: allow
- request: { method: GET, url: "https://static.crates.io/crates/serde/1.0.0/download" }
  expect: allow
- request: { method: GET, url: "https://crates.io/api/v1/crates/serde/1.0.0/download" }
  expect: allow
- request: { method: PUT, url: "https://crates.io/api/v1/crates/new" }
  expect: deny
- request: { method: GET, url: "https://crates.io/api/v1/me/tokens" }
  expect: deny
