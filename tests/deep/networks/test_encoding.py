import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from dqn.core.spaces import Spaces
from dqn.deep.networks.encoding import ObservationPacker, create_encoder
from tests.deep.helpers import create_network

MULTI_INPUT_SPACE = Dict(
    camera=Box(0, 255, (7, 7, 3), np.uint8),
    rest=Tuple([Discrete(3, start=1), Box(0, 1, (2, 5, 5)), Box(-1, 1, (2,))]),
)


@pytest.mark.parametrize(
    ("space", "expected_shape"),
    [
        (Box(0, 1, (10, 10, 4), bool), (4, 10, 10)),
        (Box(0, 1, (4, 10, 10), bool), (4, 10, 10)),
        (Box(0, 1, (7, 7, 20)), (20, 7, 7)),
        (Box(0, 1, (6, 7, 2)), (2, 6, 7)),
        (Box(0, 1, (6, 7, 12)), (12, 6, 7)),
        (Box(0, 1, (12, 6, 7)), (12, 6, 7)),
        (Box(0, 1, (3, 40, 200)), (3, 40, 200)),
        (MultiBinary([2, 6, 7]), (2, 6, 7)),
        (Box(0, 255, (4, 40, 50, 3), np.uint8), (12, 40, 50)),
        (Box(0, 255, (4, 3, 40, 50), np.uint8), (12, 40, 50)),
        (Box(0, 1, (40, 50)), (1, 40, 50)),
        (Box(0, 1, (10, 12)), None),
        (Box(0, 255, (4, 128), np.uint8), None),
    ],
    ids=str,
)
def test_image_spaces_are_detected_with_their_channel_axis(space, expected_shape):
    [image_spec] = Spaces(space, Discrete(2)).image_specs
    assert (image_spec and image_spec.shape) == expected_shape


def test_outputs_do_not_depend_on_the_axis_order_or_dtype_of_an_image():
    bits = np.random.default_rng(0).integers(2, size=(3, 2, 6, 7))
    outputs = []
    for dtype, high in ((bool, 1), (np.uint8, 255), (np.float32, 1), (np.float64, 255)):
        for images in (bits, bits.transpose(0, 2, 3, 1)):
            spaces = Spaces(Box(0, high, images.shape[1:], dtype), Discrete(2))
            encoded = create_encoder(spaces).encode((images * high).astype(dtype))
            torch.manual_seed(0)
            outputs.append(create_network(spaces)(torch.tensor(encoded)))
    torch.testing.assert_close(outputs, [outputs[0]] * 8)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_packing_is_lossless(batch_size):
    generator = np.random.default_rng(0)
    camera = generator.integers(256, size=(batch_size, 7, 7, 3), dtype=np.uint8)
    depth = generator.random((batch_size, 2, 5, 5), np.float32)
    velocity = generator.random((batch_size, 2), np.float32)
    packer = ObservationPacker(Spaces(MULTI_INPUT_SPACE, Discrete(2)))
    rows = packer.pack({"camera": camera, "rest": (np.full(batch_size, 2), depth, velocity)})
    assert rows.shape == (batch_size, 147 + 4 * (50 + 3 + 2))
    features = np.hstack([[[0, 1, 0]] * batch_size, velocity])
    expected = [camera.transpose(0, 3, 1, 2), depth, features]
    assert all(map(np.array_equal, packer.unpack(torch.tensor(rows)), expected))
