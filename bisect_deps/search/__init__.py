"""Which mix to try next, and what the verdicts prove. Pure: no files, processes or printing.

The search learns all that it knows from its sources (`sources.py`). A command supplies real ones, and the simulation
in `benchmarks/` supplies a random graph.

1. Only mixes that hold together are tried. The two sides' requirements say which change needs which (`graph.py`).
   Changes that need each other form one lockstep group.
2. The failing run is evidence. It sets weights (`weights.py`), and never proves or excludes.
3. A route is a row of mixes from one that passes to one that fails. `halving.py` cuts its weight in half until a pass
   and a failure are neighbours. A route's steps are groups of changes (`groups.py`), one package's releases
   (`releases.py`) or instants (`waypoints.py`).
4. The proof is in `proof.py`. It narrows an edge, a passing and a failing mix, until the two differ by one group and
   by one release. Then GOOD plus that culprit must fail, or the culprit has a partner. A culprit that requires
   a release with a fault of its own cannot be tested so, and stands behind that one (`behind.py`).
5. BAD without the culprit must pass, or there is another cause (`bisection.py`). An explanation that a flaky canary
   could have produced is tested further (`doubts.py`), and so is one that parallel trials could have
   (`collisions.py`).
6. The pins are tested exactly as they will be suggested (`remedy.py`). They go back, with companions that move as
   little as they can (`reverting.py`), or on to a release that has the fix (`later.py`). A newer release of the
   consumer may make them needless (`forward.py`).
7. If the sides do not differ as they should, `fallbacks.py` tries other sides.

With good evidence, `guessing.py` gets from BAD to the proof before GOOD has run. `shortcuts.py` saves runs by guessing
a narrow edge to start from. A wrong guess costs runs, and cannot change what is proven.

A mix's verdict comes from a judge (`judges/`). `tester.py` asks for runs until the judge has one.

In a test suite, each failing test is a failure to hunt. `narrowing.py` checks that the test can stand for the canary,
and `blame.py` gives each cause its tests.
"""
