"""An alert's lifecycle, diagnosis and record. Pure: no I/O."""
