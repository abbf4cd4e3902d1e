"""A judge is a view of the log."""

import random

from hypothesis import given
from hypothesis import strategies as st

from benchmarks import honesty
from benchmarks.simulation import simulate
from benchmarks.worlds import World
from bisect_deps.model.runs import RunLog


@given(st.integers(0, 2**32), st.sampled_from([honesty.skips, honesty.noisy_metric, honesty.flaky_culprit]))
def test_a_judge_that_was_asked_after_every_run_agrees_with_one_that_never_was(seed, scenario):
    rng = random.Random(seed)
    world = World.random(rng, 5)
    _, canary, make_judge = scenario(world, rng)
    runs = simulate(world, canary, make_judge).answer.judge.log
    log = RunLog()
    asked = make_judge(world.sides, log)
    for run in runs:
        log.append(run)
        asked.verdict(run.mix, firm=rng.random() < 0.5)
    fresh = make_judge(world.sides, log)
    for firm in False, True:
        assert [asked.verdict(mix, firm=firm) for mix in log.mixes] == [
            fresh.verdict(mix, firm=firm) for mix in log.mixes
        ]
