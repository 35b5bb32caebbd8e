from monitor.demo.narrator import Narrator as Story

__all__ = ["Story"]
