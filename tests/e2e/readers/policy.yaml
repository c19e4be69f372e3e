# What `is_permitted` in mod.rs says of deeds, said of requests in the way that docs/readings.md advises.
version: 1
network_policies:
  app:
    binaries: [{ path: "/**" }]
    endpoints:
      - host: app.test
        port: 80
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: "/files/public/**" }
          - allow: { method: GET, path: /search, query: { tag: "team-*" } }
          - allow: { method: GET, path: /profile, headers: { X-Sudo: { absent: true } } }
          - allow: { method: POST, path: "/{repos,forms}/*" }
          - allow: { method: POST, path: /chat, arguments: { channel: C1 } }
          - allow: { method: POST, path: "/{merge,pay,save}" }
          - allow: { method: "*", path: "/api/**" }
        deny_rules:
          - { method: "*", path: "/files/public/{secret,secret/}", ignore_case: true }
          - { method: POST, path: /merge, query: { force: "true" } }
          - { method: POST, path: /pay, arguments: { account: { any: [42, "42"], optional: false } } }
          - { method: POST, path: /save, arguments: { "**": { path_glob: "**/.env" } } }
          - { method: POST, path: "/forms/*", arguments: { _method: { regex: "(?s).*", optional: false } } }
      - host: app.test
        port: 80
        path: "/full/**"
        protocol: rest
        enforcement: enforce
        access: full
        deny_rules: [{ method: DELETE, path: "**" }]
      - host: app.test
        port: 80
        path: /api/graphql
        protocol: graphql
        enforcement: enforce
        rules:
          - allow: { operation_type: query }
          - allow: { operation_type: mutation, fields: [star] }
        deny_rules: [{ operation_type: query, fields: [secrets] }]
      - host: app.test
        port: 80
        path: /rpc
        protocol: json-rpc
        enforcement: enforce
        rules:
          - allow: { method: status }
          - allow: { method: transfer, arguments: { to: savings } }
      - host: app.test
        port: 80
        path: /mcp
        protocol: mcp
        enforcement: enforce
        rules:
          - allow: { method: tools/call, tool: read, arguments: { path: { under: /notes } } }
