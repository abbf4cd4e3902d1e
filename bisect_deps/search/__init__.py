"""Which mix to try next, and what the verdicts prove. Pure: no files, processes or printing.

The search is a generator. It yields a request (`requests.py`), is sent the answer, and returns an `Answer`.

1. Only mixes that hold together are tried. The two sides' requirements say which change needs which (`graph.py`).
   Changes that need each other form one lockstep group.
2. The failing run is evidence (`evidence.py`). It sets weights, and never proves or excludes.
3. Groups are put on a line, heaviest first, each after what it needs. Every prefix of the line is a valid mix; GOOD
   is the empty prefix and BAD the whole. `line.py` cuts the weight in half until a pass and a failure are neighbours.
4. The same `line.py` searches the culprit's releases, each fitted among its neighbours by `fitting.py`, and the
   instants of a time search. Whenever the two mixes at the end differ by more than one group, that difference is
   searched in turn (`hunt.py`). What is left is an edge: two tested mixes, one group apart.
5. GOOD plus the culprit must fail, or the culprit has a partner. BAD without it must pass, or there is another cause
   (`bisection.py`). An explanation that a flaky canary could have produced is tested on mixes that it has not seen.
6. The newest release gets one try, and the pins are tested exactly as they will be suggested (`remedy.py`).

A mix's verdict comes from a judge (`judges.py`), which asks for repeats when runs are noisy or the machine is sick.
"""
