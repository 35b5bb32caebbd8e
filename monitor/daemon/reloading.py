"""Reloads the configuration, rules and templates when they change. A failed load keeps the old ones."""

import logging
from collections.abc import Callable
from pathlib import Path

from monitor.config.settings import Settings
from monitor.rules.entries import files_in
from monitor.service.runtime import Runtime, Setup
from monitor.service.warnings import setup_warnings
from monitor.util.clock import Timestamp
from monitor.util.problems import InputError

log = logging.getLogger(__name__)

_POLLS_BETWEEN_RETRIES = 30  # a refused set may name a file that we do not watch


class Reloader:
    def __init__(self, runtime: Runtime, load: Callable[[], Setup], loaded_at: Timestamp) -> None:
        """`loaded_at` is the real time at which the first load began."""
        self._runtime = runtime
        self._load = load
        self._seen = _stamps(runtime.setup.settings)
        self._loaded = {
            path: stamp for path, stamp in self._seen.items() if not stamp or stamp[-1] < loaded_at * 1e9
        }
        self._polls = 0

    def has_changed(self) -> bool:
        """Whether a reload is due. It waits until two calls see the same files: half a file may be valid."""
        before, self._seen = self._seen, _stamps(self._runtime.setup.settings)
        self._polls += 1
        retry = bool(self._runtime.health.reload_error) and self._polls >= _POLLS_BETWEEN_RETRIES
        return self._seen == before and (self._seen != self._loaded or retry)

    def reload(self) -> bool:
        health, before = self._runtime.health, self._runtime.setup
        old = before.settings
        self._loaded, self._polls = _stamps(old), 0  # before reading, so that a later write is seen
        try:
            setup = self._load()
        except Exception as error:
            # The text of an error that we did not word may quote a secret from the files.
            cause = (
                str(error) if isinstance(error, InputError) else f"An internal error ({type(error).__name__})"
            )
            if cause != health.reload_error:
                log.error("Reload failed, so the old configuration stays in force:\n%s", cause)
            health.reload_error = cause
            return False
        new = setup.settings
        self._loaded = {path: self._loaded.get(path, stamp) for path, stamp in _stamps(new).items()}
        self._runtime.replace_setup(setup)
        health.reload_error = ""
        log.info("Reloaded", extra={"instances": len(new.instances), "rules": len(setup.rules.rules)})
        for key in ("database", "listen"):
            if getattr(new, key) != getattr(old, key):
                log.warning("The change to `%s` takes effect at the next start", key)
        known = setup_warnings(old, before.rules)
        for warning in setup_warnings(new, setup.rules):
            if warning not in known:
                log.warning("%s", warning)
        return True


def _stamps(settings: Settings) -> dict[Path, tuple[int, ...] | None]:
    files = list(settings.origin.sources)
    for root in filter(None, [*settings.rules, settings.templates]):
        try:
            files += files_in([root], lambda path: True)
        except InputError:  # the reload will say what is wrong
            files.append(root)
    return {path: _stamp(path) for path in files}


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()  # follows links, so it sees a ConfigMap's swap
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
