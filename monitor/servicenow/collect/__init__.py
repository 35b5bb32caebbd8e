"""The requests that one check makes, and how their answers become a snapshot."""
