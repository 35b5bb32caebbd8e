"""The scripts, the style sheet and the icon. Plotly's script comes from its wheel; it is never imported."""

import asyncio
import importlib.util
import zlib
from collections.abc import AsyncIterator, Iterator
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from monitor.util.resources import TEMPLATES

PLOTLY = "plotly.min.js"

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@cache
def files() -> dict[str, Path]:
    found = {path.name: path for path in (TEMPLATES / "pages/static").iterdir() if path.suffix in _TYPES}
    plotly = importlib.util.find_spec("plotly")
    if plotly and plotly.origin:
        found[PLOTLY] = Path(plotly.origin).parent / "package_data" / PLOTLY
    return found


@cache
def address(name: str) -> str:
    """It changes with the file, so browsers may keep what they fetch."""
    checksum = 0
    if name in files():
        for block in _blocks(files()[name]):
            checksum = zlib.crc32(block, checksum)
    return f"/static/{name}?v={checksum:08x}"


async def serve(request: Request) -> Response:
    path = files().get(request.path_params["name"])
    if path is None:
        return PlainTextResponse("There is no such file.\n", status_code=404)

    # FileResponse reads on threads. A browser asks for all files at once, and each new thread keeps memory.
    async def body() -> AsyncIterator[bytes]:
        for block in _blocks(path):
            yield block
            await asyncio.sleep(0)  # lets other requests through

    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return StreamingResponse(body(), media_type=_TYPES[path.suffix], headers=headers)


def _blocks(path: Path) -> Iterator[bytes]:
    """Reads a file a block at a time, since plotly's script is nearly 5 MB."""
    with path.open("rb") as file:
        while block := file.read(1 << 16):
            yield block
