import pytest
from packaging.version import Version

from bisect_deps.commits.tags import tag_of


@pytest.mark.parametrize(
    ("name", "version", "tags", "expected"),
    [
        ("lib", "1.2", "1.1 1.2 1.2.1 1.2rc1 11.2", "1.2"),
        ("lib", "1.2", "v1.2.0 v0.1.2", "v1.2.0"),
        ("lib", "2025.4.26", "2025.04.26", "2025.04.26"),
        ("lib", "2.0.0b1", "rel_2_0_0 rel_2_0_0b1", "rel_2_0_0b1"),
        ("lib", "1.2", "release-1.2", "release-1.2"),
        ("lib", "1.2", "releases/v1.2", "releases/v1.2"),
        ("lib", "1.2+cu128", "v1.2", "v1.2"),
        ("lib", "1.2rc1", "v1.2-rc.1", "v1.2-rc.1"),
        ("my-lib2", "1.2", "v1.2 my_lib2-v1.2 other-v1.2", "my_lib2-v1.2"),
        ("lib", "1.2", "lib@1.2", "lib@1.2"),
        ("lib-core", "1.2", "lib-core==1.2 lib==1.2", "lib-core==1.2"),
        ("lib-core", "1.2", "core/v1.2 cli/v1.2", "core/v1.2"),
        ("lib", "1.2", "py-1.2 rs-1.2", "py-1.2"),
        ("lib", "1.2", "other-1.2", None),
        ("lib", "2.3", "rel_1_2_3 v1.2.3", None),
    ],
)
def test_the_usual_spellings(name, version, tags, expected):
    assert tag_of(name, Version(version), tags.split()) == expected
