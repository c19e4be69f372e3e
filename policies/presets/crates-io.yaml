# Fetch Rust crates from crates.io through the sparse index. No publishing.
version: 1
network_policies:
  crates-io:
    endpoints:
      - host: index.crates.io
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: "/**" }
      - host: static.crates.io
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: "/crates/**" }
      - host: crates.io
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: "/api/v1/crates/*/*/download" }
    binaries: [{ path: "/**" }]
