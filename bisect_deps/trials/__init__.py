"""From a mix to a verdict: build its environment, run the canary there, and read what happened.

A pool hands each job to a worker. The worker fills its environment with the mix, runs the canary under a supervisor,
and returns an observation. The journal stores the observation, and `verdicts.py` says what it means.
"""
