"""Rules: their files, their conditions and their evaluation."""
