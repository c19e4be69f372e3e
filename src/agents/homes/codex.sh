# Its own sandbox needs namespaces, which this one refuses.
first .codex/config.toml 'sandbox_mode = "danger-full-access"
approval_policy = "on-request"
check_for_update_on_startup = false
analytics.enabled = false
features.apps = false
features.plugins = false
mcp_servers.reeve.url = "'"$REEVE_MCP_URL"'"'

# Its screen reads no variable. The ID token is three empty objects, and the date keeps it from renewing the login.
key=${CODEX_API_KEY:-${OPENAI_API_KEY:-}}
if [ "${CHATGPT_ACCESS_TOKEN:-}" ]; then
  write .codex/auth.json '{ "auth_mode": "chatgpt", "last_refresh": "2999-01-01T00:00:00Z", "tokens": {
    "id_token": "e30.e30.e30", "refresh_token": "",
    "access_token": "'"$CHATGPT_ACCESS_TOKEN"'", "account_id": "'"${CHATGPT_ACCOUNT_ID:-}"'" } }'
elif [ "$key" ]; then
  write .codex/auth.json '{ "auth_mode": "apikey", "OPENAI_API_KEY": "'"$key"'" }'
fi
