"""A culprit's repository, for --commits: a clone of it, its releases' tags, and a wheel of any commit."""
