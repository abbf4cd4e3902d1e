import os
import sys
from contextlib import closing

import pytest

from bisect_deps.index.access import discover
from bisect_deps.index.interpreter import probe
from bisect_deps.index.uv import Uv
from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Indexes


@pytest.fixture(scope="session")
def interpreter():
    return probe(sys.executable)


@pytest.fixture
def store(index, interpreter, tmp_path):
    (tmp_path / "store").mkdir()
    with closing(Uv(discover(Indexes(), None, os.environ))) as uv:
        yield Store(uv, interpreter, None, tmp_path / "store")
