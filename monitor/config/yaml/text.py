"""Reading a text file, whichever editor saved it."""

import codecs
from pathlib import Path

from monitor.util.problems import InputError, Place, Problem

MAX_BYTES = 1024 * 1024
_SAVE = "Save it as UTF-8."
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's mark, with which it starts
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, *, limit: int = MAX_BYTES) -> str:
    """The file's text with plain line feeds and no byte order mark. `limit` is in bytes."""
    raw = _read_bytes(path, limit)
    encoding = _encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise _refusal(path, f"The file is cut short, or not all {encoding.upper()}.", _SAVE) from None
        cause = f"The file is not UTF-8: its encoding looks like {_legacy_encoding(raw)}."
        raise _refusal(path, cause, _SAVE, raw.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise _refusal(path, "The file is not text, or it mixes UTF-8 and UTF-16.", _SAVE)
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined have a mark at the start of each part.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.is_dir():
            raise _refusal(path, "This is a folder, not a file.", "Name a file.")
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise _refusal(path, "The file does not exist.", "Check the path.") from None
    except PermissionError:
        mend = "Let the user that runs sysevent-monitor read it."
        raise _refusal(path, "The file cannot be read: permission denied.", mend) from None
    except OSError as error:
        raise _refusal(path, f"The file cannot be read: {error.strerror}.", "Check the path.") from None
    if len(raw) > limit:
        cause = f"The file is larger than the limit of {limit // 1024:,} KiB."
        raise _refusal(path, cause, "Check that it is the right file, or split it.")
    return raw


def _encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero that goes with each ASCII character.
    even, odd = raw[0::2].count(0), raw[1::2].count(0)
    if max(even, odd) > len(raw) / 8:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _legacy_encoding(raw: bytes) -> str:
    """A guess, good for a message but not for reading: the same bytes are valid in several."""
    for codec, name in (("euc_jp", "EUC-JP"), ("cp932", "Shift_JIS")):
        try:
            if any("\u3040" <= character <= "\u30ff" for character in raw.decode(codec)):  # kana
                return name
        except UnicodeDecodeError:
            continue
    return "Windows-1252, Shift_JIS or another legacy one"


def _refusal(path: Path, cause: str, mend: str, line: int | None = None) -> InputError:
    return InputError(Problem(cause, mend, Place(str(path), line)))
