"""The scripts, the style sheet and the icon. Plotly's script comes from its wheel; it is never imported."""

import importlib.util
import threading
import zlib
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

from monitor.util.resources import TEMPLATES

PLOTLY = "plotly.min.js"

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_packing = threading.Lock()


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
        with files()[name].open("rb") as file:
            while block := file.read(1 << 16):
                checksum = zlib.crc32(block, checksum)
    return f"/static/{name}?v={checksum:08x}"


def serve(request: Request) -> Response:
    path = files().get(request.path_params["name"])
    if path is None:
        return PlainTextResponse("There is no such file.\n", status_code=404)
    kind, headers = _TYPES[path.suffix], {"Cache-Control": "private, max-age=31536000, immutable"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return FileResponse(path, media_type=kind, headers=headers)
    with _packing:
        body = _packed(path)
    return Response(
        body, media_type=kind, headers=headers | {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
    )


@cache
def _packed(path: Path) -> bytes:
    """A block at a time, since plotly's script is nearly 5 MB."""
    packer, parts = zlib.compressobj(wbits=31), []
    with path.open("rb") as file:
        while block := file.read(1 << 16):
            parts.append(packer.compress(block))
    return b"".join([*parts, packer.flush()])
