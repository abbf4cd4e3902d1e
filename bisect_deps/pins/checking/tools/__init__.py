"""One module for each tool that writes a lock. `interface` says what they have in common."""
