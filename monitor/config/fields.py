"""The building blocks of the settings and of rule files."""

from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, SecretStr

from monitor.severity import Severity
from monitor.units import parse_duration

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, populate_by_name=True)


Duration: TypeAlias = Annotated[
    float, BeforeValidator(lambda v: parse_duration(v) if isinstance(v, str) else v)
]
Secret: TypeAlias = SecretStr  # the loader also accepts KEY_file for every field of this type


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Listed: TypeAlias = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # one value stands for a list of one
Keyword: TypeAlias = Annotated[T, BeforeValidator(_keyword)]  # any letter case
SeverityName: TypeAlias = Keyword[Severity]
Address: TypeAlias = str  # an email address
