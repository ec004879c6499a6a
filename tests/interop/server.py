"""A stdio server on the official Python SDK, for the hub to meet in the modern revision."""

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("py")


@server.tool()
async def revision(context: Context) -> str:
    """Report progress, and name the revision that this call came in."""
    await context.report_progress(1, 2)
    # The TypeScript client drops progress that arrives together with the result.
    await anyio.sleep(0.2)
    return str(context.protocol_version)


if __name__ == "__main__":
    server.run()
