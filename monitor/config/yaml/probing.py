"""What is at a path. One that cannot be looked at is not taken for one that is missing."""

import stat
from pathlib import Path
from typing import Literal

from monitor.util.problems import InputError, Place, Problem


def kind_of(path: Path) -> Literal["file", "folder"] | None:
    """None if nothing is there. Raises InputError if that cannot be told."""
    try:
        return "folder" if stat.S_ISDIR(path.stat().st_mode) else "file"
    except FileNotFoundError:
        return None
    except OSError as error:
        denied = isinstance(error, PermissionError)
        mend = "Let the user that runs sysevent-monitor enter its folders." if denied else "Check the path."
        cause = f"The path cannot be reached: {error.strerror}."
        raise InputError(Problem(cause, mend, Place(str(path)))) from None
