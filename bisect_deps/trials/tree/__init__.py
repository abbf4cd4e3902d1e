"""Gives every trial the user's tree as it was at the start.

Trials run in the tree itself until one of them changes it. From then on, each slot has a copy of the tree as it was,
which is put right before each trial. Nothing here ever writes to the user's tree.
"""
