version: 1
tool_policies:
  main:
    rules: [{ allow: { tool: note } }]
    ask_rules: [{ tool: sum }]
