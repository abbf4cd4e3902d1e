"""From the user's words to two sides that can be installed: loading, resolving, comparing and preparing them."""
