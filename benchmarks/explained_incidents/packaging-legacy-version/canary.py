from packaging.version import parse

tags = ["1.4.0", "nightly", "1.10.0"]
assert max(tags, key=parse) == "1.10.0"
