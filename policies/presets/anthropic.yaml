# Call Anthropic's models. No files, batches or administration.
version: 1
network_policies:
  anthropic:
    endpoints:
      - host: api.anthropic.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: POST, path: "/v1/{messages,messages/count_tokens}" }
          - allow: { method: GET, path: "/v1/{models,models/*}" }
    binaries: [{ path: "/**" }]
