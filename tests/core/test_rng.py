"""The random number generator of the Numba kernels."""

import numpy as np

from dqn.core.rng import draw_uniform


def test_draw_uniform_matches_published_splitmix64_outputs():
    rng_state = np.array([1234567], np.uint64)
    published_outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    expected = [(output >> 11) / 2**53 for output in published_outputs]
    assert [draw_uniform(rng_state) for _ in expected] == expected
