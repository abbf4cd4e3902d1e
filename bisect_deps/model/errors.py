"""The one error that reaches the user as a message and exit code 2."""


class BisectError(Exception):
    """Bad usage or input, or something outside the tool that kept it from working."""


def input_error(source: str, line: int | None, cause: str) -> BisectError:
    return BisectError(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")
