# Call OpenAI's text and embedding models. No files, fine-tuning or administration.
version: 1
network_policies:
  openai:
    endpoints:
      - host: api.openai.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: POST, path: "/v1/{responses,chat/completions,embeddings}" }
          - allow: { method: GET, path: "/v1/{models,models/*}" }
    binaries: [{ path: "/**" }]
