"""A dated side with a source release that does not build on that date."""

import bisect_deps
from examples import wheelhouse


def test_it_keeps_its_dependencies_at_the_versions_of_that_date(index, project, monkeypatch):
    for name in "builder", "dep":
        index.release(name, "1.0", day="2024-01-01")
        index.release(name, "2.0", day="2024-03-01")
    plain_wheel = wheelhouse.wheel_bytes
    monkeypatch.setattr(wheelhouse, "wheel_bytes", lambda *parts: plain_wheel(*parts, "Requires-Dist: dep\n"))
    build = "import builder\nassert builder.VERSION == '1.0'"
    index.source_release("lib", "1.0", tools=["builder"], build=build, day="2024-01-01")
    index.source_release("lib", "1.1", tools=["builder"], build=build, day="2024-02-15")  # which uv has never built
    project.write("requirements.in", "lib\n")
    found = bisect_deps.diff("2024-02-01", "2024-04-01", requirements="requirements.in")
    assert [(change.package, change.bad) for change in found.changes] == [("dep", "2.0"), ("lib", "1.1")]
