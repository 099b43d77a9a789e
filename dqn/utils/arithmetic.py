"""Integer arithmetic."""


def divide_rounding_up(dividend: int, divisor: int) -> int:
    """Return the ceiling of `dividend / divisor`, exactly for integers of any size."""
    return (dividend + divisor - 1) // divisor
