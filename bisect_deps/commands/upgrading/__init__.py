"""The parts of `upgrade`."""
