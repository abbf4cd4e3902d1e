"""Records each test's outcome when the canary runs pytest or unittest, and narrows a run to some tests."""
