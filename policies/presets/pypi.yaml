# Install Python packages from PyPI. No uploads.
version: 1
network_policies:
  pypi:
    endpoints:
      - host: pypi.org
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: "/simple/**" }
          - allow: { method: GET, path: "/pypi/**/json" }
      - host: files.pythonhosted.org
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: "/packages/**" }
    binaries: [{ path: "/**" }]
