"""Makes tools that keep environments of their own, such as tox and PDM, run their commands in the trial's."""
