"""The --instance option: which of the configured instances it names."""

from typing import Annotated, TypeAlias

import typer

from monitor.config.settings import Settings, same_name
from monitor.util.problems import InputError, Problem, choose

InstancesOption: TypeAlias = Annotated[
    str | None, typer.Option("--instance", metavar="NAME", help="Only this instance. Default: all.")
]
InstanceOption: TypeAlias = Annotated[
    str | None, typer.Option("--instance", metavar="NAME", help="Needed if there are several.")
]


def chosen_instances(settings: Settings, written: str | None) -> list[str]:
    """The instance that was named, in any letter case, or else all of them."""
    names = list(settings.instances)
    if not written:
        return names
    if name := same_name(written.strip(), names):
        return [name]
    raise InputError(Problem(f"There is no instance {written}.", choose(written, names)))


def chosen_instance(settings: Settings, written: str | None) -> str:
    """The instance that was named, or else the only one."""
    names = chosen_instances(settings, written)
    if len(names) > 1:
        mend = f"Name one with --instance: {', '.join(names)}."
        raise InputError(Problem("There are several instances.", mend))
    return names[0]
