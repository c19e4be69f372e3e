version: 1
tool_policies: { main: { access: full } }
network_policies:
  web:
    binaries: [{ path: '/**' }]
    endpoints: [{ host: api.test, port: 443, protocol: rest, enforcement: enforce, access: full }]
