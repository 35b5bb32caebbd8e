"""The real daemon against the simulator, on a fast clock. Nothing here leaves the machine."""
