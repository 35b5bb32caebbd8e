from monitor.demo.running import SLOT
from monitor.demo.running import Demo as Stage
from monitor.demo.running import running_demo as stage

__all__ = ["SLOT", "Stage", "stage"]
