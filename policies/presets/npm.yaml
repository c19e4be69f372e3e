# Install and audit packages from the npm registry. No publishing, and no account or token calls.
version: 1
network_policies:
  npm:
    endpoints:
      - host: registry.npmjs.org
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        allow_encoded_slash: true # npm asks for a scoped package as /@scope%2fname
        rules:
          # A package's metadata and tarballs. The registry's own API is under /-/.
          - allow: { method: GET, path: "/{[@_a-zA-Z0-9]*,[@_a-zA-Z0-9]*/**}" }
          - allow: { method: GET, path: "/-/{ping,npm/v1/keys,npm/v1/attestations/**}" }
          - allow: { method: POST, path: "/-/npm/v1/security/{advisories/bulk,audits,audits/quick}" }
    binaries: [{ path: "/**" }]
