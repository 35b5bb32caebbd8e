"""Looking at and reading the files that a person names, with errors that say what to do."""

import json
import re
import stat
from pathlib import Path
from typing import Literal

from monitor.util.problems import InputError, Place

MAX_BYTES = 1024 * 1024


def read_text(path: Path, *, limit: int = MAX_BYTES) -> str:
    """The text of a Unicode file, with plain line feeds and no byte order mark. `limit` is in bytes."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    if len(raw) > limit:
        cause = f"The file is larger than the limit of {limit // 1024:,} KiB."
        raise InputError.of(cause, "Check that it is the right file, or split it.", Place(str(path)))
    try:
        # JSON's rule for UTF-8, -16 and -32 is also YAML's. A statistical guess could change a password.
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        place = Place(str(path), raw.count(b"\n", 0, error.start) + 1)
        cause = "The file is neither UTF-8 nor UTF-16. Its encoding may be Shift_JIS or Windows-1252."
        raise InputError.of(cause, "Save it as UTF-8.", place) from None
    if "\0" in text:
        cause = "The file is not text, or it mixes UTF-8 and UTF-16."
        raise InputError.of(cause, "Save it as UTF-8.", Place(str(path)))
    # Files that were joined have a mark at the start of each part.
    return re.sub("(\r\r\n|\r\n|\r|\n)\ufeff?", "\n", text.lstrip("\ufeff"))


def kind_of(path: Path) -> Literal["file", "folder"] | None:
    """What is at a path; None if nothing is. Raises InputError if that cannot be told."""
    try:
        return "folder" if stat.S_ISDIR(path.stat().st_mode) else "file"
    except FileNotFoundError:
        return None
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: OSError) -> InputError:
    cause, mend = f"The path cannot be reached: {error.strerror}.", "Check the path."
    if isinstance(error, FileNotFoundError):
        cause = "The file does not exist."
    elif isinstance(error, IsADirectoryError):
        cause, mend = "This is a folder, not a file.", "Name a file."
    elif isinstance(error, PermissionError):
        mend = "Let the user that runs sysevent-monitor read it, and enter its folders."
    return InputError.of(cause, mend, Place(str(path)))
