"""Small helpers that know nothing of the product: time, units, globs, located errors and safe text."""
