"""The official Python client, in the modern revision. `run` sets the environment."""

import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client

ADDRESS, SAMPLE = os.environ["SCP_ADDRESS"], os.environ["SAMPLE"]

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


def count_tokens(text):
    counter = Path(__file__).with_name("tokens.js")
    return int(subprocess.check_output(["node", counter], input=text.encode()))


def shown(result):
    assert not result.is_error and result.structured_content is None
    return "\n".join(block.text for block in result.content)


async def test_a_view_holds_the_answer_and_its_pages_join_to_the_file():
    async with Client(ADDRESS) as client:
        assert client.protocol_version == "2026-07-28"
        await client.list_tools()
        hints = {"intent": "How often is the signing key rotated?"}
        view = await client.call_tool("fs__read_text_file", {"path": SAMPLE, "_scp": hints})
        assert "every 45 days" in shown(view)
        assert count_tokens(shown(view)) <= 4000

        request_id, joined, offset = view.meta["scp/result"]["request_id"], "", 0
        while offset is not None:
            arguments = {"request_id": request_id, "offset": offset}
            page = await client.call_tool("scp_get_more", arguments)
            joined += shown(page).partition("\n")[2]
            offset = page.meta["scp/result"].get("next_offset")
        assert joined.encode() == Path(SAMPLE).read_bytes()


async def test_a_modern_servers_progress_and_result_arrive():
    reports = []

    async def on_progress(progress, total, _message):
        reports.append((progress, total))

    async with Client(ADDRESS) as client:
        result = await client.call_tool("py__revision", progress_callback=on_progress)
    assert result.structured_content == {"result": "2026-07-28"}
    assert reports == [(1, 2)]
