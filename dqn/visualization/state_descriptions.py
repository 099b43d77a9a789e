"""Readable descriptions of state indices."""

import numpy as np

from dqn.envs.layout import StateLayout
from dqn.visualization.taxi_plot import LOCATION_NAMES, STATE_SHAPE, format_passenger_location


def describe_state(layout: StateLayout, state: int) -> str:
    """Describe a state of a grid or of Taxi. Rows and columns count from 1 at the top left."""
    if layout.kind == "grid":
        row, column = divmod(state, len(layout.rows[0]))
        return f"row {row + 1}, column {column + 1}"
    row, column, location, destination = map(int, np.unravel_index(state, STATE_SHAPE))
    return (
        f"taxi in row {row + 1}, column {column + 1}; "
        f"passenger {format_passenger_location(location)}, "
        f"destination {LOCATION_NAMES[destination]}"
    )
