"""A release changes its default executor, whose worker never ends. The sides are just two releases."""

from story import run, stage

WORKER = """
import atexit, subprocess
atexit.register(subprocess.Popen(["sleep", "3600"], start_new_session=True).wait)
"""

with stage() as index:
    index.releases("engine", "0.4.0 0.5.0 0.5.1 0.5.2", breaks="0.5.1", error=WORKER)
    run("engine==0.4.0 engine==0.5.2 --recipe 'clean-exit:python -c \"import engine\"' --timeout 3")
