"""Reads lists of `sysevent` that were exported as CSV, XLSX, XML or JSON."""
