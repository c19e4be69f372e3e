# Run Gemini CLI in the working folder: its program, your instructions for it, and Google's models.
version: 1
filesystem_policy:
  include_workdir: true
  read_only:
    - /bin
    # Where npm and Homebrew put it.
    - ~/.nvm/versions/node
    - ~/.npm-global
    - /home/linuxbrew/.linuxbrew
    # Not all of ~/.gemini, which holds the login, and settings that may hold keys.
    - ~/.gemini/GEMINI.md
    - ~/.gemini/commands
    - ~/.gemini/skills
network_policies:
  gemini:
    endpoints:
      - host: generativelanguage.googleapis.com
        port: 443
        addresses: public
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: POST, path: "/v1beta/models/*:{generateContent,streamGenerateContent,countTokens}" }
          - allow: { method: POST, path: "/v1beta/models/*:{embedContent,batchEmbedContents}" }
          - allow: { method: GET, path: "/v1beta/{models,models/*}" }
    binaries: [{ path: "/**" }]
