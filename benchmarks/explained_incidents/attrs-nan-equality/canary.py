import attrs


@attrs.define
class Reading:
    value: float


missing = Reading(float("nan"))
assert attrs.evolve(missing) == missing
