"""One file for each command, which builds the parts and hands each what it needs. `parts/` holds what they share."""
