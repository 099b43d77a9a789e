import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from torch import nn

import dqn
from dqn.core.spaces import Spaces
from dqn.deep.networks.torsos import apply_random_shift
from tests.deep.helpers import create_network, create_noise
from tests.deep.networks.test_encoding import MULTI_INPUT_SPACE
from tests.helpers import (
    DISCRETE_SPACES,
    IMAGE_SPACES,
    VECTOR_SPACES,
    ContextualBanditEnv,
    have_equal_weights,
)


@pytest.mark.parametrize(("uses_bf16", "tolerance"), [(False, 1e-6), (True, 2e-3)])
def test_default_cnn_matches_the_nature_cnn(uses_bf16, tolerance):
    network = create_network(IMAGE_SPACES, uses_bf16, hidden_sizes=(512,))
    reference = nn.Sequential(
        *[nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()],
        *[nn.Conv2d(64, 64, 3, 1), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()],
        nn.Linear(512, 6),
    )
    weights = dict(zip(reference.state_dict(), network.parameters(), strict=True))
    # The network flattens in channels-last order.
    weights["7.weight"] = weights["7.weight"].view(512, 49, 64).transpose(1, 2).flatten(1)
    reference.load_state_dict(weights)
    images = torch.randint(256, (3, 4, 84, 84), dtype=torch.uint8)
    outputs = network(images)
    assert outputs.dtype == torch.float32
    torch.testing.assert_close(outputs[:, :, 0], reference(images / 255), atol=tolerance, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("channels", "subtract"), [(4, True), (4, False), (3, False)])
def test_preprocessing_subtracts_the_background_and_scales(channels, subtract, dtype):
    spaces = Spaces(Box(0, 255, (channels, 11, 7), np.uint8), Discrete(2))
    torso = create_network(spaces, dtype == torch.bfloat16, subtract_background=subtract).torso[0]
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (3, 11, 7, channels), generator=generator, dtype=torch.uint8)
    background = torch.zeros(11, 7, channels)
    if subtract:
        background = torch.randint(256, background.shape, generator=generator).float()
        torso.background.copy_(background)
    expected = ((images - background) * (1 / 255)).to(dtype)
    for inputs in (images, images.float()):
        assert torch.equal(torso.preprocess_images(inputs.permute(0, 3, 1, 2)), expected)


@pytest.mark.parametrize(
    ("spaces", "inputs"), [(DISCRETE_SPACES, [2]), (VECTOR_SPACES, [[0.5] * 5])]
)
def test_empty_hidden_sizes_give_a_linear_model(spaces, inputs):
    network = create_network(spaces, hidden_sizes=())
    assert len(list(network.parameters())) == 2
    assert network(torch.tensor(inputs)).shape == (1, 3, 1)


def test_iqn_matches_one_forward_pass_per_fraction():
    network = create_network(VECTOR_SPACES, head="iqn", num_quantiles=4, hidden_sizes=(6, 7))
    inputs = torch.randn(2, 5)
    quantiles, fractions = network(inputs, create_noise()).chunk(2, dim=2)
    assert (4 * fractions).long().eq(torch.arange(4)).all()
    assert not torch.equal(fractions[0], fractions[1])
    for row, k in np.ndindex(2, 4):
        cosines = (torch.pi * torch.arange(64) * fractions[row, 0, k]).cos()
        features = network.torso[:2](inputs[row]) * network.embedding.linear(cosines).relu()
        expected = network.output(network.torso[2:](features))
        torch.testing.assert_close(quantiles[row, :, k], expected)


def test_random_shift_is_a_crop_of_the_padded_image():
    images = torch.rand(200, 5, 6, 2)
    padded_images = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    shifted_images = apply_random_shift(images, 1, create_noise().generator)
    offsets = set()
    for shifted, padded in zip(shifted_images, padded_images, strict=True):
        crops = {(y, x): padded[y : y + 5, x : x + 6] for y, x in np.ndindex(3, 3)}
        [offset] = [offset for offset, crop in crops.items() if np.array_equal(shifted, crop)]
        offsets.add(offset)
    assert offsets == set(np.ndindex(3, 3))


def test_images_are_shifted_only_in_updates():
    network = create_network(IMAGE_SPACES, random_shift=4)
    images = torch.randint(256, (2, 4, 84, 84), dtype=torch.uint8)
    assert torch.equal(network(images, create_noise(is_update=False)), network(images))
    assert not torch.equal(network(images, create_noise()), network(images))


@pytest.mark.parametrize(
    ("settings", "feature_count"),
    [
        ({"torso": "nature"}, 64 * 7 * 7),
        ({"torso": "light"}, 32 * 7 * 7),
        ({"torso": "data_efficient"}, 64 * 3 * 3),
        ({"torso": "small"}, 16 * 82 * 82),
        ({"torso": "mlp"}, 4 * 84 * 84),
        ({"torso": "impala"}, 32 * 11 * 11),
        ({"torso": "impala", "impala_width": 2, "impala_pool": 6}, 64 * 6 * 6),
    ],
)
def test_each_torso_has_the_published_feature_count(settings, feature_count):
    assert create_network(IMAGE_SPACES, **settings).torso[1].in_features == feature_count


def test_light_torso_adapts_to_the_size_of_each_image():
    space = Dict({"far": Box(0, 255, (48, 48, 3), np.uint8), "map": Box(0, 1, (10, 10, 2), bool)})
    network = create_network(Spaces(space, Discrete(2)), torso="light")
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    assert [convolution.kernel_size[0] for convolution in convolutions] == [8, 4, 3, 3]


@pytest.mark.parametrize("uses_bf16", [False, True])
def test_spectral_norm_converges_to_1_and_iterates_only_in_gradient_passes(uses_bf16):
    spaces = Spaces(Box(0, 255, (1, 8, 8), np.uint8), Discrete(2))
    network = create_network(spaces, uses_bf16, torso="impala", spectral_norm=True)
    layers = [layer for layer in network.modules() if hasattr(layer, "parametrizations")]
    assert len(layers) == 12
    for layer in layers:
        nn.init.normal_(layer.parametrizations.weight.original)
    images = torch.ones(1, 1, 8, 8).byte()
    initial_buffers = [buffer.clone() for buffer in network.buffers()]
    with torch.no_grad():
        for noise in (None, create_noise(is_update=False), create_noise()):
            network(images, noise)
    assert all(map(torch.equal, initial_buffers, network.buffers()))
    for _ in range(40):
        network(images, create_noise())
    for layer in layers:
        assert torch.linalg.matrix_norm(layer.weight.flatten(1), 2).item() == pytest.approx(1, 0.06)


@pytest.mark.parametrize("settings", [{}, {"head": "iqn", "noisy": True, "dueling": True}])
def test_every_module_calls_its_forward_and_backward_hooks(settings):
    spaces = Spaces(Box(0, 1, (2, 8, 8)), Discrete(2))
    network = create_network(spaces, **settings)
    forward_calls, backward_calls = set(), set()
    for module in network.modules():
        module.register_forward_hook(lambda module, *_: forward_calls.add(module))
        module.register_full_backward_pre_hook(lambda module, _: backward_calls.add(module))
    network(torch.rand(3, 2, 8, 8), create_noise()).sum().backward()
    assert forward_calls == backward_calls == set(network.modules())


@pytest.mark.parametrize(
    ("space", "agent"),
    [
        (MULTI_INPUT_SPACE, {"name": "fast_dqn", "subtract_background": True}),
        (Tuple([Box(0, 1, (36, 36)), Discrete(9)]), {"name": "dqn"}),
        (Box(0, 1, (10, 10, 4), bool), {"name": "drq"}),
        (Box(-1, 1, (3, 8, 8)), {"name": "dqn", "torso": "impala", "spectral_norm": True}),
    ],
    ids=["dict", "tuple", "bool", "impala"],
)
def test_learns_from_images_and_saves_all_weights(train, capsys, space, agent):
    agent = agent | {"learning_starts": 100, "update_interval": 10, "batch_size": 16, "epsilon": 1}
    agent |= {"hidden_sizes": [32], "learning_rate": 1e-3}
    run = train(
        agent, lambda: ContextualBanditEnv(space, Discrete(3)), total_steps=1300, progress=True
    )
    assert "CNN" in capsys.readouterr().out
    assert run.summary["eval_return"] == 1
    assert have_equal_weights(run.agent, dqn.load(run.dir))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"agent__torso": "nature"}, "needs images"),
        ({"agent__random_shift": 2}, "needs images"),
        ({"agent__spectral_norm": True}, "needs agent.torso=impala"),
        ({"agent__torso": "impalla"}, "Did you mean 'impala'"),
        ({"agent__v_min": 3, "agent__v_max": 3}, "must be below"),
    ],
)
def test_invalid_network_settings_are_rejected(train, overrides, message):
    with pytest.raises(dqn.UsageError, match=message):
        train("dqn", "taxi", **overrides)
