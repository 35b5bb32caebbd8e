"""Files as people really save them: text in any usual encoding, YAML, and its check against a model."""

from monitor.config.yaml.document import Document
from monitor.config.yaml.parsing import read_yaml
from monitor.config.yaml.probing import kind_of
from monitor.config.yaml.text import read_text
from monitor.config.yaml.validation import validate

__all__ = ["Document", "kind_of", "read_text", "read_yaml", "validate"]
