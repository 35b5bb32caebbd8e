"""Reading text and YAML files, and checking them against a model."""

from monitor.config.yaml.document import Document
from monitor.config.yaml.files import kind_of, read_text
from monitor.config.yaml.parsing import read_yaml
from monitor.config.yaml.validation import validate

__all__ = ["Document", "kind_of", "read_text", "read_yaml", "validate"]
