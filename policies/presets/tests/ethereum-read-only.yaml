# reeve policy test ethereum-read-only.yaml --preset ethereum-read-only:rpc.example.com
- request: { method: POST, url: "https://rpc.example.com/", body: { jsonrpc: "2.0", id: 1, method: eth_call } }
  expect: allow
- request: { method: POST, url: "https://rpc.example.com/", body: { jsonrpc: "2.0", id: 1, method: eth_getLogs } }
  expect: allow
- request: { method: POST, url: "https://rpc.example.com/", body: { jsonrpc: "2.0", id: 1, method: eth_sendRawTransaction } }
  expect: deny
- request: { method: POST, url: "https://rpc.example.com/", body: [{ jsonrpc: "2.0", id: 1, method: eth_chainId }, { jsonrpc: "2.0", id: 1, method: eth_sign }] }
  expect: deny
- request: { method: POST, url: "https://other.example.com/", body: { jsonrpc: "2.0", id: 1, method: eth_call } }
  expect: deny
