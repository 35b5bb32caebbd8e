"""Every name that a release offered to users' programs is still offered."""

from monitor import __version__
from tests.released.interface import KEPT, describe


def test_this_version_has_kept_its_interface():
    assert (KEPT / f"{__version__}.txt").exists(), "run: python -m scripts.keep_release"


def test_nothing_released_is_gone(tmp_path):
    released = {line for path in KEPT.glob("*.txt") for line in path.read_text("utf-8").splitlines()}
    assert sorted(released - describe(tmp_path)) == []
