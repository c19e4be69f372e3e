# Run Codex in the working folder: its program, your instructions for it, and OpenAI's models.
version: 1
filesystem_policy:
  include_workdir: true
  read_only:
    - /bin
    # Where its installer, npm and Homebrew put it.
    - ~/.local/bin/codex
    - ~/.codex/packages
    - ~/.nvm/versions/node
    - ~/.npm-global
    - /home/linuxbrew/.linuxbrew
    # Not all of ~/.codex, which holds the login, and a config that may hold keys.
    - ~/.codex/AGENTS.md
    - ~/.agents/skills
network_policies:
  # With an API key.
  codex:
    endpoints:
      - host: api.openai.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: POST, path: /v1/responses/compact }
          - allow: { method: GET, path: /v1/models }
      - host: api.openai.com
        port: 443
        path: /v1/responses
        addresses: public
        protocol: websocket
        enforcement: enforce
        rules:
          - allow: { method: POST, path: /v1/responses }
          - allow: { method: GET, path: /v1/responses }
          - allow: { method: WEBSOCKET_TEXT, path: /v1/responses }
    binaries: [{ path: "/**" }]
  # With a ChatGPT login, which could otherwise read your conversations.
  codex-chatgpt:
    endpoints:
      - host: chatgpt.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: POST, path: /backend-api/codex/responses/compact }
          - allow: { method: GET, path: "/backend-api/{codex/models,wham/accounts/check,wham/settings/user,wham/usage}" }
      - host: chatgpt.com
        port: 443
        path: /backend-api/codex/responses
        addresses: public
        protocol: websocket
        enforcement: enforce
        rules:
          - allow: { method: POST, path: /backend-api/codex/responses }
          - allow: { method: GET, path: /backend-api/codex/responses }
          - allow: { method: WEBSOCKET_TEXT, path: /backend-api/codex/responses }
    binaries: [{ path: "/**" }]
