"""The tools that a task offers: functions, built-in ones and MCP servers, and how an agent calls them."""
