"""The parts of `recheck`: the pins to test, the environment that each is tested in, and the test."""
