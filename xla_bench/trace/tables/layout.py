"""Shorthand for declaring tables."""


def ratio(amount: float | None, whole: float | None) -> float | None:
    return amount / whole if amount is not None and whole else None
