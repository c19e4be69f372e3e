# Approved rules. `reeve policy history` lists them, and `reeve policy rollback` takes them back.
version: 1
tool_policies:
  main:
    rules:
      - { allow: { tool: echo, arguments: { text: always } } }
      - { allow: { tool: echo, arguments: { text: "for an hour" } }, expires: "2026-01-15T13:00:06.126Z" }
      - { allow: { tool: echo, arguments: { text: automatic } }, only_under: /srv/project/auto.yaml }
network_policies:
  api_test:
    endpoints:
      - host: api.test
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - { allow: { method: GET, path: /issues } }
