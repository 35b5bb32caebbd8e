"""The scripts, the style sheet and the icon. Plotly's script comes from its wheel; it is never imported."""

import importlib.util
import zlib
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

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
    """Returns a file's address. It changes with the file, so browsers may keep what they fetch."""
    checksum = zlib.crc32(files()[name].read_bytes()) if name in files() else 0
    return f"/static/{name}?v={checksum:08x}"


def serve(request: Request) -> Response:
    path = files().get(request.path_params["name"])
    if path is None:
        return PlainTextResponse("There is no such file.\n", status_code=404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return FileResponse(path, media_type=_TYPES[path.suffix], headers=headers)
