"""The running service, which wires everything else together."""
