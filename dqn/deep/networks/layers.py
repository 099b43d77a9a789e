"""The layers that torch.nn does not provide."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dqn.deep.noise import NoiseContext, StochasticModule, call_module

COSINE_EMBEDDING_SIZE = 64  # the number of cosines in IQN's embedding of a quantile fraction
MAX_NORMALIZED_INPUT = 5.0

type LinearFactory = Callable[[int, int], nn.Module]  # takes in_features and out_features


class InputNormalizer(nn.Module):
    """Computes `(inputs - offsets) * gains` along the last axis, clipped to a bounded range.

    The agent sets both buffers from its running statistics. A target network shares this layer.
    """

    offsets: Tensor
    gains: Tensor

    def __init__(self, size: int, initial_gain: float = 1.0) -> None:
        super().__init__()
        self.register_buffer("offsets", torch.zeros(size))
        self.register_buffer("gains", torch.full((size,), initial_gain))

    def forward(self, inputs: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Return the normalized `inputs`. `offsets` replaces the layer's own offsets."""
        centered = inputs - (self.offsets if offsets is None else offsets)
        return (centered * self.gains).clamp(-MAX_NORMALIZED_INPUT, MAX_NORMALIZED_INPUT)

    def set_statistics(self, offsets: np.ndarray, spreads: np.ndarray) -> None:
        """Map `offsets` to 0 and `offsets + spreads` to 1. An input whose spread is 0 maps to 0."""
        is_varying = spreads >= np.finfo(np.float32).smallest_normal
        gains = np.divide(1, spreads, out=np.zeros_like(spreads), where=is_varying)
        self.offsets.copy_(torch.from_numpy(offsets.astype(np.float32)))
        self.gains.copy_(torch.from_numpy(gains.astype(np.float32)))


class OneHot(nn.Module):
    """Converts state indices to float32 one-hot vectors."""

    def __init__(self, num_states: int) -> None:
        super().__init__()
        self.num_states = num_states

    def forward(self, states: Tensor) -> Tensor:
        return functional.one_hot(states, self.num_states).float()


class OneHotLinear(nn.Module):
    """A linear layer on the one-hot vectors of state indices, computed as a row lookup."""

    def __init__(self, num_states: int, out_features: int) -> None:
        super().__init__()
        linear = nn.Linear(num_states, out_features)
        self.weight = nn.Parameter(linear.weight.detach().T.contiguous())
        self.bias = linear.bias

    def forward(self, states: Tensor) -> Tensor:
        return functional.embedding(states, self.weight) + self.bias


class NoisyLinear(nn.Linear, StochasticModule):
    """A linear layer with factorized Gaussian noise of a learned scale (Fortunato et al., 2018).

    The noise is drawn again in each forward pass.
    """

    def __init__(self, in_features: int, out_features: int, scale: float) -> None:
        super().__init__(in_features, out_features)
        initial_sigma = scale / math.sqrt(in_features)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, initial_sigma))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, initial_sigma))

    def forward(self, inputs: Tensor, noise: NoiseContext | None = None) -> Tensor:
        mean = self.apply_linear(inputs, self.weight, self.bias)
        if noise is None:
            return mean
        sizes = (self.in_features, self.out_features)
        samples = torch.randn(sum(sizes), generator=noise.generator, device=inputs.device)
        signed_roots = samples.abs().sqrt_().copysign_(samples)
        input_noise, output_noise = signed_roots.to(mean.dtype).split(sizes)
        # The weight noise is an outer product, so it is applied to the inputs and the outputs.
        noise_term = self.apply_linear(inputs * input_noise, self.weight_sigma, self.bias_sigma)
        return torch.addcmul(mean, noise_term, output_noise)

    def apply_linear(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Return `inputs @ weight.T + bias`."""
        return functional.linear(inputs, weight, bias)


class Dueling(StochasticModule):
    """The dueling output layer (Wang et al., 2016), which returns [batch, action, width].

    The first half of the features feeds the value stream, and the second the advantage stream.
    """

    def __init__(
        self,
        in_features: int,
        num_actions: int,
        width: int,
        create_linear: LinearFactory = nn.Linear,
    ) -> None:
        super().__init__()
        self.value = create_linear(in_features // 2, width)
        self.advantage = create_linear(in_features // 2, num_actions * width)
        self.output_shape = (num_actions, width)

    def forward(self, features: Tensor, noise: NoiseContext | None = None) -> Tensor:
        value_features, advantage_features = features.chunk(2, dim=1)
        value = call_module(self.value, value_features, noise).unsqueeze(1)
        advantages = call_module(self.advantage, advantage_features, noise)
        advantages = advantages.unflatten(1, self.output_shape)
        return advantages + (value - advantages.mean(1, keepdim=True))


class FractionEmbedding(nn.Module):
    """Multiplies features by IQN's cosine embedding of quantile fractions (Dabney et al., 2018)."""

    frequencies: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.linear = nn.Linear(COSINE_EMBEDDING_SIZE, feature_count)
        self.register_buffer(
            "frequencies", math.pi * torch.arange(COSINE_EMBEDDING_SIZE), persistent=False
        )

    def forward(self, features: Tensor, fractions: Tensor) -> Tensor:
        """Map [batch, feature] and [batch or 1, fraction] to [batch * fraction, feature]."""
        cosines = (fractions.unsqueeze(2) * self.frequencies).cos_()
        embeddings = self.linear(cosines).relu()
        return (features.unsqueeze(1) * embeddings).flatten(0, 1)


class ChannelLayerNorm(nn.LayerNorm):
    """LayerNorm over the channels of images [batch, channel, height, width]."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.movedim(1, -1)).movedim(-1, 1)


class ResidualBlock(nn.Sequential):
    """Adds its input to the output of its layers."""

    def forward(self, images: Tensor) -> Tensor:
        return images + super().forward(images)
