"""Turns a script or Dockerfile into the steps that a side is resolved from. The script is never run.

`branches` chooses one way through it, `stages` keeps the installs that reach the image, and `arguments` makes a step
of each. `reader` joins them. Whatever is guessed or left out gets one of the `remarks`.
"""
