"""The Q-network: a torso for the observation space, hidden linear layers and an output layer."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from dqn.core.spaces import Spaces
from dqn.deep.heads.base import Head
from dqn.deep.heads.quantile import ImplicitQuantileHead
from dqn.deep.networks.encoding import create_encoder
from dqn.deep.networks.initialization import initialize_he_normal
from dqn.deep.networks.layers import (
    ChannelLayerNorm,
    Dueling,
    FractionEmbedding,
    InputNormalizer,
    LinearFactory,
    NoisyLinear,
    OneHotLinear,
    ResidualBlock,
)
from dqn.deep.networks.torsos import (
    ImageTorso,
    MultiInputTorso,
    create_feature_normalizer,
    create_torso,
)
from dqn.deep.noise import NoiseContext, StochasticModule, call_module
from dqn.deep.settings import NetworkSettings
from dqn.utils.memory import require_memory

# A float32 weight, its gradient, two moments, the target network's weight and a saved copy.
BYTES_PER_WEIGHT = 4 * 6


class HiddenLayers(nn.Sequential, StochasticModule):
    """All layers before the output layer: the torso, if any, and the hidden linear layers."""

    def forward(
        self,
        features: Tensor,
        noise: NoiseContext | None = None,
        embed: Callable[[Tensor], Tensor] | None = None,
        embed_after: int = 0,
    ) -> Tensor:
        """Apply the layers in order, and `embed` after the first `embed_after` layers."""
        for layer_count, layer in enumerate(self, start=1):
            features = call_module(layer, features, noise)
            if embed is not None and layer_count == embed_after:
                features = embed(features)
        return features


# These behave the same in training mode and in evaluation mode.
_MODE_INDEPENDENT_TYPES = frozenset(
    {
        *(nn.Linear, nn.Conv2d, nn.ReLU, nn.LayerNorm, nn.MaxPool2d, nn.AdaptiveMaxPool2d),
        *(nn.Identity, nn.Sequential, nn.ModuleList),
        *(OneHotLinear, NoisyLinear, Dueling, FractionEmbedding, ChannelLayerNorm, ResidualBlock),
        *(InputNormalizer, ImageTorso, MultiInputTorso, HiddenLayers),
    }
)


class QNetwork(nn.Module):
    """Maps encoded observations to float32 outputs [batch, action, width], which a head interprets.

    The first stage is the torso or, in an MLP, the first hidden layer. Noisy layers and IQN's
    embedding come after it.

    Attributes:
        normalizer: The normalizer of observations without images, or None. With images, the torso
            contains the normalizers.
        torso: All layers before `output`, including the hidden linear layers.
        output: The last linear layer, or a `Dueling` layer.
        embedding: IQN's embedding of quantile fractions, or None.
        output_shape: The number of actions and the head's width.
        uses_bf16: Whether `torso` runs under bf16 autocast.
    """

    def __init__(
        self, spaces: Spaces, settings: NetworkSettings, head: Head, uses_bf16: bool
    ) -> None:
        super().__init__()
        self.uses_bf16 = uses_bf16
        self.output_shape = (spaces.num_actions, head.width)
        output_count = spaces.num_actions * head.width
        hidden_sizes = list(settings.hidden_sizes)
        if settings.dueling:
            hidden_sizes[-1] *= 2  # the hidden layers of both streams, as one matrix
        create_non_input_linear: LinearFactory = nn.Linear
        if settings.noisy:
            create_non_input_linear = partial(NoisyLinear, scale=settings.noisy_scale)

        self.normalizer = None
        if not any(spaces.image_specs):
            self.normalizer = create_feature_normalizer(spaces, settings)
        self.torso = HiddenLayers()
        torso = create_torso(spaces, settings, torch.bfloat16 if uses_bf16 else torch.float32)
        if torso is None:
            feature_count = spaces.num_features
            is_discrete = isinstance(spaces.observation, Discrete)
            create_linear: LinearFactory = OneHotLinear if is_discrete else nn.Linear
        else:
            self.torso.append(torso)
            feature_count = self._count_torso_features(spaces)
            create_linear = create_non_input_linear
        _check_memory([feature_count, *hidden_sizes, output_count])

        self._first_stage_length = len(self.torso)
        first_stage_feature_count = feature_count
        for hidden_size in hidden_sizes:
            self.torso.append(create_linear(feature_count, hidden_size))
            if settings.layer_norm:
                self.torso.append(nn.LayerNorm(hidden_size))
            self.torso.append(nn.ReLU())
            feature_count = hidden_size
            create_linear = create_non_input_linear
            if self._first_stage_length == 0:
                self._first_stage_length = len(self.torso)
                first_stage_feature_count = hidden_size

        self.output: nn.Module
        if settings.dueling:
            self.output = Dueling(feature_count, spaces.num_actions, head.width, create_linear)
        else:
            self.output = create_linear(feature_count, output_count)

        self.embedding: FractionEmbedding | None = None
        if isinstance(head, ImplicitQuantileHead):
            self.embedding = FractionEmbedding(first_stage_feature_count)
            self._sample_fractions = head.sample_fractions
        if settings.weight_init == "he_normal":
            initialize_he_normal(self, self.output)
        self.detect_mode_dependence()

    def forward(self, inputs: Tensor, noise: NoiseContext | None = None) -> Tensor:
        if self._depends_on_mode:
            # Only the pass that is differentiated may update running statistics or use dropout.
            self.train(noise is not None and torch.is_grad_enabled())
        if self.normalizer is not None:
            inputs = self.normalizer(inputs)
        if self.embedding is not None:
            return self._compute_implicit_quantiles(inputs, noise, self.embedding)
        with self._autocast(inputs):
            features = call_module(self.torso, inputs, noise)
        return self._compute_outputs(features, noise)

    def detect_mode_dependence(self) -> None:
        """Record whether `forward` has to set the training mode. Call it after changing layers.

        Setting the mode in every pass would slow a small network down.
        """
        layer_types = {type(module) for module in self.modules() if module is not self}
        self._depends_on_mode = not layer_types <= _MODE_INDEPENDENT_TYPES
        self.eval()

    def can_rescale_outputs(self) -> bool:
        """Return whether the output layer is trainable, and linear in its parameters."""
        is_linear = isinstance(self.output, nn.Linear | OneHotLinear | Dueling)
        return is_linear and all(parameter.requires_grad for parameter in self.output.parameters())

    @torch.no_grad()
    def rescale_outputs(self, factor: float) -> None:
        """Multiply the network's outputs by `factor`, through the output layer's parameters."""
        for parameter in self.output.parameters():
            parameter.mul_(factor)

    def set_background(self, inputs: Tensor) -> None:
        """Estimate the background of each image from a batch of encoded observations."""
        for layer in self.torso:
            if isinstance(layer, ImageTorso | MultiInputTorso):
                layer.set_background(inputs)

    def _compute_implicit_quantiles(
        self, inputs: Tensor, noise: NoiseContext | None, embedding: FractionEmbedding
    ) -> Tensor:
        """Return [batch, action, 2 * fraction]: IQN's quantiles, followed by their fractions."""
        fractions: Tensor

        def embed_fractions(features: Tensor) -> Tensor:
            nonlocal fractions
            fractions = self._sample_fractions(features.shape[0], noise)
            return embedding(features, fractions)

        with self._autocast(inputs):
            features = self.torso(
                inputs, noise=noise, embed=embed_fractions, embed_after=self._first_stage_length
            )
        outputs = self._compute_outputs(features, noise)
        quantiles = outputs.view(-1, fractions.shape[1], self.output_shape[0]).mT
        return torch.cat([quantiles, fractions.unsqueeze(1).expand_as(quantiles)], dim=2)

    def _compute_outputs(self, features: Tensor, noise: NoiseContext | None) -> Tensor:
        if self.uses_bf16:  # bf16 has too little precision to rank actions with similar Q-values
            features = features.float()
        return call_module(self.output, features, noise).view(-1, *self.output_shape)

    def _autocast(self, inputs: Tensor | list[Tensor]) -> AbstractContextManager[object]:
        if not self.uses_bf16:
            return nullcontext()
        device = inputs.device if isinstance(inputs, Tensor) else inputs[0].device
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)

    @torch.no_grad()
    def _count_torso_features(self, spaces: Spaces) -> int:
        encoder = create_encoder(spaces)
        inputs = torch.zeros(2, *encoder.shape, dtype=encoder.dtype)
        with self._autocast(inputs):
            return self.torso.eval()(inputs).shape[1]


def _check_memory(layer_sizes: list[int]) -> None:
    """Raise `UsageError` unless linear layers of these sizes can be trained in the free memory."""
    weight_count = sum(in_size * out_size for in_size, out_size in pairwise(layer_sizes))
    require_memory(
        weight_count * BYTES_PER_WEIGHT,
        f"A network of {weight_count:,} weights and {layer_sizes[0]:,} input features",
        "Lower agent.hidden_sizes, or use smaller observations.",
    )
