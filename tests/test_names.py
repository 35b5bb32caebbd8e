"""One word for one thing."""

import ast

from monitor.util import grouped
from tests.support.programs import ROOT


def test_no_two_public_classes_share_a_name():
    """The simulator is another system, with names of its own."""
    paths = [path for path in (ROOT / "monitor").rglob("*.py") if "simulator" not in path.parts]
    classes = [
        (node.name, path.name)
        for path in paths
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    ]
    assert [same for same in grouped(classes, lambda each: each[0]).values() if len(same) > 1] == []
