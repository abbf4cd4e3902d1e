import pytest

from bisect_deps.evidence.consumers import find_consumer
from bisect_deps.model.results import Consumer
from tests.evidence.builders import STDLIB, Files, chained, failed_run, frame, frame_in, traceback

LISTINGS = {
    "app": Files({"app/__init__.py": ""}, version="3.1"),
    "lib": Files({"lib/__init__.py": ""}),
    "web": Files({"web/__init__.py": ""}),
}
APP, LIB, WEB = frame_in("app"), frame_in("lib"), frame_in("web")


def through(*frames):
    return traceback("KeyError: 1", *frames)


@pytest.mark.parametrize(
    ("output", "culprits"),
    [
        pytest.param(through(WEB, APP), ["lib"], id="it raised"),
        pytest.param(through(WEB, APP, LIB), ["lib"], id="it called the culprit"),
        pytest.param(through(APP, WEB, LIB), ["lib", "web"], id="above two culprits"),
        pytest.param(
            through(APP, frame(f"{STDLIB}/runpy.py"), frame("<frozen os>"), LIB), ["lib"], id="via the stdlib"
        ),
        pytest.param(chained(through(APP), through(WEB)), ["lib"], id="in the root cause"),
    ],
)
def test_the_consumer(output, culprits):
    assert find_consumer(failed_run(output, LISTINGS), culprits) == Consumer("app", "3.1", "app/__init__.py")


@pytest.mark.parametrize(
    "output",
    [
        pytest.param(through(LIB), id="the canary called the culprit"),
        pytest.param(through(APP, frame("hooks.py"), LIB), id="the user's callback did"),
        pytest.param(through(APP, frame_in("unlisted"), LIB), id="an unknown package did"),
        pytest.param("fatal: app gave up\n", id="no traceback"),
    ],
)
def test_no_consumer(output):
    assert find_consumer(failed_run(output, LISTINGS), ["lib"]) is None
