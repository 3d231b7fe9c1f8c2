"""An MCP server with one tool, written with the protocol's own SDK."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("handbook")


@server.tool()
def look_up(word: str) -> str:
    """Say what one of the team's words means."""
    return f"{word} means the same as plus"


server.run()
