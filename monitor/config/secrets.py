"""Signs that a secret was not read as it was meant. No text here repeats any of it."""

import re
from collections.abc import Iterator

from monitor.config.environment import variable_for
from monitor.config.yaml.document import KeyPath, Spot
from monitor.config.yaml.syntax import QUOTE
from monitor.util.text import is_quoted


def secret_warnings(value: str, path: KeyPath, spot: Spot | None) -> Iterator[str]:
    """Each follows the key's name. `spot` is where a YAML file gives the value."""
    if re.fullmatch(r"\$\{\w+\}", value):
        mend = f"To take it from the environment, set {variable_for(path)}."
        yield f"is used as it is written: ${{...}} is not expanded. {mend}"
    if is_quoted(value):
        yield "starts and ends with a quote, and both are sent as part of it. Remove them if they are not."
    if spot is None:
        return
    if spot.unused_anchor:
        yield f"starts with &, so YAML drops its first word as an anchor. {QUOTE}"
    # Only a password is likely to hold a # between spaces.
    if spot.comment and (str(path[-1]).endswith("password") or not spot.comment.startswith("# ")):
        yield f"ends before ` #`, where a comment starts. {QUOTE}"
