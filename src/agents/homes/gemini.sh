first .gemini/settings.json '{
  "security": { "auth": { "selectedType": "gemini-api-key" } },
  "privacy": { "usageStatisticsEnabled": false },
  "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
  "mcpServers": { "reeve": { "httpUrl": "'"$REEVE_MCP_URL"'" } }
}'
