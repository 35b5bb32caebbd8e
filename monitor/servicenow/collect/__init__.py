"""The read plan: which requests one check makes, and how their answers become a snapshot."""
