"""Measures how many canary runs the search takes, how often it is wrong, and how much time it adds."""
