"""Torsos, the feature extractors that come before a network's hidden linear layers."""

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from dqn.core.images import ImageSpec
from dqn.core.registry import create_component, get_component_class
from dqn.core.spaces import Spaces
from dqn.deep.networks.encoding import ObservationPacker
from dqn.deep.networks.layers import ChannelLayerNorm, InputNormalizer, OneHot, ResidualBlock
from dqn.deep.noise import NoiseContext, StochasticModule, call_module
from dqn.deep.settings import BUILTIN_TORSOS, CNN_ARCHITECTURES, NetworkSettings
from dqn.utils.errors import UsageError

IMPALA_CHANNELS = (16, 32, 32)
NON_IMAGE_FEATURE_COUNT = 256  # so that a short vector is not outweighed by the image features


def create_torso(spaces: Spaces, settings: NetworkSettings, dtype: torch.dtype) -> nn.Module | None:
    """Return the torso for `spaces`, or None for a built-in MLP on observations without images."""
    image_torsos = [ImageTorso(spec, settings, dtype) for spec in spaces.image_specs if spec]
    if image_torsos:
        if len(spaces.leaf_spaces) == 1:
            return image_torsos[0]
        return MultiInputTorso(spaces, settings, image_torsos)
    if settings.random_shift or settings.torso in (*CNN_ARCHITECTURES, "impala"):
        key = "random_shift" if settings.random_shift else f"torso={settings.torso}"
        raise UsageError(f"agent.{key} needs images, and {spaces.observation} has none.")
    if settings.torso in BUILTIN_TORSOS:
        return None
    user_torso = UserTorso((spaces.num_features,), settings)
    if isinstance(spaces.observation, Discrete):
        return nn.Sequential(OneHot(spaces.num_features), user_torso)
    return nn.Sequential(user_torso)


def create_feature_normalizer(spaces: Spaces, settings: NetworkSettings) -> InputNormalizer | None:
    """Return the normalizer of the non-image subspaces, or None if they need no normalization."""
    if settings.normalize_observations and spaces.numeric_feature_mask.any():
        return InputNormalizer(spaces.num_features)
    return None


class ImageTorso(StochasticModule):
    """Maps images [batch, channel, height, width] to flat features, in channels-last memory."""

    background: Tensor | None  # [height, width, channel]

    def __init__(self, spec: ImageSpec, settings: NetworkSettings, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.max_shift = settings.random_shift
        channels, height, width = spec.shape
        self.normalizer: InputNormalizer | None = None
        if settings.normalize_observations:
            self.normalizer = InputNormalizer(channels, initial_gain=1 / spec.max_value)
            self.scale = 255 / settings.pixel_scale
        else:
            self.scale = 255 / spec.max_value / settings.pixel_scale
        background = torch.zeros(height, width, channels) if settings.subtract_background else None
        self.register_buffer("background", background)
        self.layers = _create_image_layers(spec, settings)
        if settings.torso in BUILTIN_TORSOS:
            self.layers.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, noise: NoiseContext | None = None) -> Tensor:
        pixels = self.preprocess_images(images)
        if self.max_shift and noise is not None and noise.is_update:
            pixels = apply_random_shift(pixels, self.max_shift, noise.generator)
        features = self.layers(pixels.permute(0, 3, 1, 2))
        return features.movedim(1, -1).flatten(1)

    def preprocess_images(self, images: Tensor) -> Tensor:
        """Return the scaled `images - background` as [batch, height, width, channel]."""
        pixels = torch.stack(images.unbind(1), dim=-1)
        if self.normalizer is not None:  # in float32, since bf16 cannot resolve a large offset
            return self.normalizer(pixels, self.background).mul(self.scale).to(self.dtype)
        pixels = pixels.to(self.dtype)
        if self.background is not None:
            pixels.sub_(self.background.to(self.dtype))
        return pixels.mul_(self.scale)

    def set_background(self, images: Tensor) -> None:
        """Set the background to each pixel's median over `images`.

        Subtracting it leaves only moving objects, so static bright pixels do not dominate them.
        """
        median_image = images.cpu().median(dim=0).values
        self.get_buffer("background").copy_(median_image.permute(1, 2, 0))


def apply_random_shift(pixels: Tensor, max_shift: int, generator: torch.Generator) -> Tensor:
    """Shift each image of [batch, height, width, channel] at random, with replicate padding."""
    batch_size, height, width, _ = pixels.shape
    device = pixels.device
    row_shifts, column_shifts = torch.randint(
        -max_shift, max_shift + 1, (2, batch_size, 1), generator=generator, device=device
    )
    rows = (torch.arange(height, device=device) + row_shifts).clamp_(0, height - 1)
    columns = (torch.arange(width, device=device) + column_shifts).clamp_(0, width - 1)
    rows += height * torch.arange(batch_size, device=device).unsqueeze(1)
    pixel_indices = (width * rows).unsqueeze(2) + columns.unsqueeze(1)
    return pixels.flatten(0, 2).index_select(0, pixel_indices.flatten()).view_as(pixels)


class MultiInputTorso(StochasticModule):
    """The torso of a Dict or Tuple: one torso per image, and a linear layer for all other inputs.

    Its input is either the packed rows of `ObservationPacker` or the list that they unpack to.
    """

    def __init__(
        self, spaces: Spaces, settings: NetworkSettings, image_torsos: list[ImageTorso]
    ) -> None:
        super().__init__()
        self.packer = ObservationPacker(spaces)
        self.parts = nn.ModuleList(image_torsos)
        if spaces.num_features:
            linear = nn.Linear(spaces.num_features, NON_IMAGE_FEATURE_COUNT)
            self.parts.append(nn.Sequential(linear, nn.ReLU()))
        self.normalizer = create_feature_normalizer(spaces, settings)

    def forward(self, inputs: Tensor | list[Tensor], noise: NoiseContext | None = None) -> Tensor:
        blocks = self.packer.unpack(inputs) if isinstance(inputs, Tensor) else inputs
        if self.normalizer is not None:
            blocks = [*blocks[:-1], self.normalizer(blocks[-1])]
        pairs = zip(self.parts, blocks, strict=True)
        return torch.cat([call_module(torso, block, noise) for torso, block in pairs], dim=1)

    def set_background(self, rows: Tensor) -> None:
        """Set the background of each image torso from the packed `rows`."""
        for torso, block in zip(self.parts, self.packer.unpack(rows), strict=True):
            if isinstance(torso, ImageTorso):
                torso.set_background(block)


class UserTorso(nn.Module):
    """Wraps the class in `agent.torso`, and makes its inputs contiguous so that `view` works."""

    def __init__(self, shape: tuple[int, ...], settings: NetworkSettings) -> None:
        super().__init__()
        torso_class = get_component_class(settings.torso, nn.Module)
        self.module = create_component(torso_class, shape=shape, settings=settings)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.module(inputs.contiguous()).flatten(1)


def _create_image_layers(spec: ImageSpec, settings: NetworkSettings) -> nn.Module:
    if settings.torso not in BUILTIN_TORSOS:
        return UserTorso(spec.shape, settings)
    if settings.torso == "mlp":
        return nn.Identity()
    if settings.torso == "impala":
        return _create_impala_cnn(spec.shape[0], settings)
    return _create_cnn(spec, settings)


def _create_cnn(spec: ImageSpec, settings: NetworkSettings) -> nn.Sequential:
    """Return the convolutions of `agent.convolutions` or of a named architecture."""
    name = settings.torso
    if name in ("auto", "light") and not spec.is_large:
        name = "small"
    elif name == "auto":
        name = "nature"

    layers = nn.Sequential()
    in_channels, height, width = spec.shape
    input_size = min(height, width)
    for out_channels, kernel_size, stride in settings.convolutions or CNN_ARCHITECTURES[name]:
        if kernel_size > input_size:
            key = "convolutions" if settings.convolutions else f"torso={name}"
            raise UsageError(
                f"Images of {height}x{width} are too small for agent.{key}: a layer has a kernel "
                f"size of {kernel_size} and an input size of {input_size}."
            )
        layers.append(nn.Conv2d(in_channels, out_channels, kernel_size, stride))
        if settings.conv_layer_norm:
            layers.append(ChannelLayerNorm(out_channels))
        layers.append(nn.ReLU())  # not in place, which would break backward hooks
        in_channels = out_channels
        input_size = (input_size - kernel_size) // stride + 1
    return layers


def _create_impala_cnn(in_channels: int, settings: NetworkSettings) -> nn.Sequential:
    """Return the large CNN of Espeholt et al. (2018), with the options of Clark et al. (2025)."""

    def create_residual_block(channels: int) -> ResidualBlock:
        block = ResidualBlock()
        for _ in range(2):
            convolution: nn.Module = nn.Conv2d(channels, channels, 3, padding=1)
            if settings.spectral_norm:
                convolution = nn.utils.parametrizations.spectral_norm(convolution)
            block.extend([nn.ReLU(), convolution])
        return block

    layers = nn.Sequential()
    for base_channels in IMPALA_CHANNELS:
        channels = settings.impala_width * base_channels
        layers.append(nn.Conv2d(in_channels, channels, 3, padding=1))
        layers.append(nn.MaxPool2d(3, 2, padding=1))
        layers.extend([create_residual_block(channels), create_residual_block(channels)])
        in_channels = channels
    layers.append(nn.ReLU())
    if settings.impala_pool:
        layers.append(nn.AdaptiveMaxPool2d(settings.impala_pool))
    return layers
