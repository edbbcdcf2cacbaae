"""An MCP server that knows the shop's policy."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("policy", log_level="WARNING")


@server.tool()
def refund_policy() -> str:
    """The rules for refunds."""
    return "Refund damaged goods in full, and unwanted goods less 10 %. The customer chooses card or voucher."


server.run()
