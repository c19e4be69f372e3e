# Read from GitHub: REST, GraphQL queries, raw files, archives, `git clone` and `git fetch`.
version: 1
network_policies:
  github-read-only:
    endpoints:
      - host: api.github.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: api.github.com
        port: 443
        path: /graphql
        addresses: public
        protocol: graphql
        enforcement: enforce
        access: read-only
      - host: github.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          # A fetch is a POST, though it only reads.
          - allow: { method: GET, path: "/*/*/info/refs", query: { service: git-upload-pack } }
          - allow: { method: POST, path: "/*/*/git-upload-pack" }
          - allow: { method: GET, path: "/*/*/{archive,raw,releases/download,releases/latest/download}/**" }
      - host: codeload.github.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: raw.githubusercontent.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: release-assets.githubusercontent.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        access: read-only
    binaries: [{ path: "/**" }]
