# Left to itself it would begin with a login, and then ask whether to use the key, which it knows by its end.
first .claude.json '{
  "hasCompletedOnboarding": true,
  "customApiKeyResponses": { "approved": ["'"$(printf %s "${ANTHROPIC_API_KEY:-}" | tail -c 20)"'"] },
  "mcpServers": { "reeve": { "type": "http", "url": "'"$REEVE_MCP_URL"'" } }
}'
first .claude/settings.json '{ "env": { "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1" } }'
