# Read one GitHub repository, and open, edit and comment on its pull requests. No merging, approving or pushing.
version: 1
network_policies:
  github-pull-requests:
    # REST only: a GraphQL mutation names its repository by an opaque id, which no rule can tie to this one.
    endpoints:
      - host: api.github.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: "/repos/OWNER/REPO", ignore_case: true }
          - allow:
              method: GET
              path: "/repos/OWNER/REPO/{branches,commits,compare,contents,issues,pulls}"
              ignore_case: true
          - allow:
              method: GET
              path: "/repos/OWNER/REPO/{branches,commits,compare,contents,issues,pulls}/**"
              ignore_case: true
          - allow: { method: POST, path: "/repos/OWNER/REPO/pulls", ignore_case: true }
          - allow: { method: PATCH, path: "/repos/OWNER/REPO/pulls/[0-9]*", ignore_case: true }
          - allow: { method: POST, path: "/repos/OWNER/REPO/{issues,pulls}/*/comments", ignore_case: true }
          - allow: { method: POST, path: "/repos/OWNER/REPO/pulls/*/comments/*/replies", ignore_case: true }
          - allow:
              method: POST
              path: "/repos/OWNER/REPO/pulls/*/reviews"
              ignore_case: true
              arguments: { event: { any: [COMMENT, REQUEST_CHANGES] } }
      - host: github.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow:
              method: GET
              path: "/{OWNER/REPO,OWNER/REPO.git}/info/refs"
              ignore_case: true
              query: { service: git-upload-pack }
          - allow: { method: POST, path: "/{OWNER/REPO,OWNER/REPO.git}/git-upload-pack", ignore_case: true }
    binaries: [{ path: "/**" }]
