"""The init command."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.output import say
from monitor.util.problems import InputError, Place
from monitor.util.resources import TEMPLATES

_DEFAULT = Path("monitor.yaml")


def init(
    config: Annotated[
        Path,
        typer.Option("--config", "-c", metavar="FILE", envvar="SYSEVENT_CONFIG", help="The file to write."),
    ] = _DEFAULT,
) -> None:
    """Write a starting configuration, and a rule file with examples. Overwrites nothing.

    Example: sysevent-monitor init --config /etc/sysevent-monitor/monitor.yaml
    """
    # A monitor.yml is the configuration too, and the two together would be refused.
    for taken in (config, config.with_suffix(".yml")) if config == _DEFAULT else (config,):
        if os.path.lexists(taken):
            mend = "Edit it, or name another file with --config."
            raise InputError.of("It exists already, and was left as it is.", mend, Place(str(taken)))
    _write(config, "monitor.yaml", 0o640)  # people put passwords in it
    say(f"Wrote {config}")
    rules = config.parent / "rules.d"
    if not os.path.lexists(rules):
        _write(rules / "my-rules.yaml", "my-rules.yaml", 0o644)
        say(f"Wrote {rules / 'my-rules.yaml'}")
    option = "" if config == _DEFAULT else f" --config {shlex.quote(str(config))}"
    say(
        "\nNext:\n"
        f"  1. Fill in url and username in {config}.\n"
        f"  2. Put the password in {config.parent / '.env'}: SYSEVENT_INSTANCES__PROD__AUTH__PASSWORD='...'\n"
        f"  3. Prove the access: sysevent-monitor doctor{option}\n"
        f"  4. Add a channel, and try it: sysevent-monitor notify test{option}\n"
        f"  5. Start watching: sysevent-monitor run{option}"
    )


def _write(path: Path, template: str, mode: int) -> None:
    text = (TEMPLATES / template).read_text(encoding="utf-8")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode, exist_ok=False)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        cause = f"The file cannot be written: {error.strerror}."
        raise InputError.of(cause, "Name another with --config.", Place(str(path))) from None
