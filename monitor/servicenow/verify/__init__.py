"""Checks that an instance's answers mean what they appear to."""
