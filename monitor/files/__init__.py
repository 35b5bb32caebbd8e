"""Files as people really save them: text in any usual encoding, YAML, and its check against a model."""

from monitor.files.document import Document
from monitor.files.parsing import read_yaml
from monitor.files.probing import kind_of
from monitor.files.text import read_text
from monitor.files.validation import validate

__all__ = ["Document", "kind_of", "read_text", "read_yaml", "validate"]
