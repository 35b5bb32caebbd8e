"""Made-up values for secrets that are kept elsewhere, so that all around them can still be checked."""

from collections.abc import Collection
from typing import Any

from monitor.config.instance import with_type
from monitor.config.layers import SecretFile
from monitor.config.yaml.document import KeyPath, fold

_WORD = "unread"  # sound as a name, a password, a header, a proxy and a signing key
_ADDRESS = "https://unread.invalid"


def fill(data: dict[str, Any]) -> list[KeyPath]:
    """Fills in each secret file that was not read and each login that is not given, and says where."""
    filled = _fill_files(data, ())
    instances = data.get("instances")
    for name, instance in list(instances.items()) if isinstance(instances, dict) else ():
        if instance in ({}, {"auth": {}}):  # as `init` leaves it
            del data["instances"][name]
        elif isinstance(instance, dict) and (instance.get("auth") or "cert_file" not in instance):
            auth = instance["auth"] = with_type(instance.get("auth", {}))
            for key in _needed(auth) if isinstance(auth, dict) else ():
                if key not in auth:
                    auth[key] = _WORD
                    filled.append(("instances", name, "auth", key))
    return filled


def _fill_files(section: dict[str, Any], path: KeyPath) -> list[KeyPath]:
    filled: list[KeyPath] = []
    for key, value in section.items():
        if isinstance(value, dict):
            filled += _fill_files(value, (*path, key))
        elif isinstance(value, SecretFile) and key != "database":  # another one would look empty
            section[key] = _ADDRESS if key.endswith("url") else _WORD
            filled.append((*path, key))
    return filled


def _needed(auth: dict[str, Any]) -> Collection[str]:
    match fold(str(auth["type"])):
        case "basic":
            return ("username", "password")
        case "oauth":
            return ("client_id", "client_secret", *(["password"] if "username" in auth else []))
        case "apikey":
            return ("key",)
    return ()
