# Run Claude Code in the working folder: its program, your instructions for it, and Anthropic's models.
version: 1
include: ["preset:anthropic"]
filesystem_policy:
  include_workdir: true
  read_only:
    - /bin
    # Where its installer, npm and Homebrew put it.
    - ~/.local/bin/claude
    - ~/.local/share/claude
    - ~/.nvm/versions/node
    - ~/.npm-global
    - /home/linuxbrew/.linuxbrew
    # Not all of ~/.claude, which holds the login, and settings that may hold keys.
    - ~/.claude/CLAUDE.md
    - ~/.claude/agents
    - ~/.claude/commands
    - ~/.claude/skills
network_policies:
  claude-code:
    endpoints:
      - host: api.anthropic.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: /api/hello }
          # What your organisation has set for it.
          - allow: { method: GET, path: "/api/claude_code/{settings,policy_limits}" }
          - allow: { method: GET, path: "/api/{claude_cli/bootstrap,oauth/profile,oauth/usage}" }
    binaries: [{ path: "/**" }]
