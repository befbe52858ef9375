"""The doors: command line, HTTP, MCP and hooks. They translate and hold no logic."""
