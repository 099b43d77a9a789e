"""The base class of DQN and PQN."""

import math
import sys
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np
import torch
from torch import Tensor

from dqn.core.agent import AgentContext, Distributions, LearningAgent
from dqn.core.capabilities import (
    AgentInfo,
    DivergenceChecker,
    InfoProvider,
    TrainingResourceProvider,
    ValueNormalizer,
)
from dqn.core.rng import AgentStream, derive_seed
from dqn.core.spaces import Masks, Observations
from dqn.core.state import SavedState, State
from dqn.core.step import Step
from dqn.deep.acceleration.selection import LearnerSelector
from dqn.deep.device import configure_torch, format_device, select_device, supports_bf16, to_device
from dqn.deep.heads.base import Head
from dqn.deep.learning.learner import Learner
from dqn.deep.networks.encoding import ObservationEncoder, create_encoder
from dqn.deep.networks.q_network import QNetwork
from dqn.deep.networks.reparametrization import get_weights, list_computed_weights, load_weights
from dqn.deep.normalization import ObservationStatistics, ValueScale
from dqn.deep.settings import BUILTIN_TORSOS, NetworkSettings
from dqn.utils.errors import UsageError, create_divergence_error

BACKGROUND_SAMPLE_COUNT = 255  # observations from which `subtract_background` takes the median


class NetworkAgent(
    LearningAgent, TrainingResourceProvider, InfoProvider, DivergenceChecker, ValueNormalizer
):
    """An agent whose Q-values come from a torch network and a head.

    Attributes:
        network: The online network, a `torch.nn.Module`.
        head: The `Head` that interprets the network's outputs.
        device: The `torch.device` of both.
        generator: The seeded `torch.Generator` of noisy layers, IQN and random shifts.
    """

    settings: NetworkSettings
    network: QNetwork
    head: Head
    device: torch.device
    generator: torch.Generator
    _network_input_encoder: ObservationEncoder
    _budget_step_limit: int
    _uses_large_images: bool
    _latest_loss_and_q: Tensor | None  # the loss and the mean Q-value of the last update
    _observation_statistics: ObservationStatistics | None
    _learned_value_scale: ValueScale | None
    _initial_computed_weight_keys: list[str]  # the weights that `network` always parametrizes
    _unparametrized_weight_keys: list[str]  # those whose parametrization was lost in loading
    # These exist only during training.
    _learner_selector: LearnerSelector
    _selected_learner: Learner

    def __init__(self, settings: NetworkSettings, context: AgentContext, head: Head) -> None:
        super().__init__(settings, context)
        self._network_input_encoder = create_encoder(self.spaces)
        self._budget_step_limit = context.total_steps or sys.maxsize
        self._uses_large_images = self.spaces.observation_kind == "image"
        self._latest_loss_and_q = None
        self.device = select_device(context.device, self._uses_large_images)
        if settings.precision == "auto":
            uses_bf16 = self._uses_large_images and supports_bf16(self.device)
        else:
            uses_bf16 = settings.precision == "bf16" and any(self.spaces.image_specs)

        # Layers draw their initial weights from torch's global generator, which is restored.
        with torch.random.fork_rng(devices=[]):
            seed = self._derive_torch_seed(AgentStream.WEIGHT_INITIALIZATION)
            torch.default_generator.manual_seed(seed)
            network = QNetwork(self.spaces, settings, head, uses_bf16)
        self.network = network.to(self.device)
        self.head = head.to(self.device)
        self._initial_computed_weight_keys = list_computed_weights(network)
        self._unparametrized_weight_keys = []
        self.generator = torch.Generator(self.device)
        self.generator.manual_seed(self._derive_torch_seed(AgentStream.NETWORK_NOISE))
        self._observation_statistics = self._learned_value_scale = None
        if settings.normalize_observations and self.spaces.observation_kind != "discrete":
            self._observation_statistics = ObservationStatistics(self.spaces, self.network)
        if settings.normalize_values:
            self._learned_value_scale = ValueScale(self.device)

    @torch.no_grad()
    def q_values(self, observations: Observations) -> np.ndarray:
        inputs = self._create_network_inputs(self.spaces.validate_observations(observations))
        return self._convert_to_reward_units(self.head.q_values(self.network(inputs)).cpu().numpy())

    @torch.no_grad()
    def return_distributions(self, observations: Observations) -> Distributions | None:
        inputs = self._create_network_inputs(self.spaces.validate_observations(observations))
        distribution = self.head.distribution(self.network(inputs))
        if distribution is None:
            return None
        returns, probabilities = (tensor.cpu().numpy().copy() for tensor in distribution)
        return Distributions(self._convert_to_reward_units(returns), probabilities)

    def get_value_scale(self) -> float:
        return 1.0 if self._learned_value_scale is None else self._learned_value_scale.value

    def state_dict(self) -> dict[str, np.ndarray]:
        tensors = get_weights(self.network, self._initial_computed_weight_keys)
        tensors |= self.head.state_dict(prefix="head.")
        state = {name: tensor.cpu().numpy().copy(order="C") for name, tensor in tensors.items()}
        if self._learned_value_scale is not None:
            state["value_scale"] = np.array(self._learned_value_scale.value)
        return state

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        tensors = {name: torch.tensor(array) for name, array in state.items()}
        if ("value_scale" in tensors) != self.settings.normalize_values:
            raise UsageError(
                f"This agent has agent.normalize_values={self.settings.normalize_values}, and the "
                f"state_dict was saved with {not self.settings.normalize_values}. Set "
                "agent.normalize_values and agent.normalize_observations to the saved run's values."
            )
        if self._learned_value_scale is not None:
            self._set_value_scale(self._learned_value_scale, tensors.pop("value_scale").item())
        head_tensors = {name: tensors.pop(f"head.{name}") for name in self.head.state_dict()}
        self.head.load_state_dict(head_tensors)
        self._unparametrized_weight_keys = load_weights(self.network, tensors)

    def get_log_metrics(self) -> dict[str, float]:
        metrics = super().get_log_metrics()
        if self._latest_loss_and_q is not None:
            loss, mean_q_value = self._latest_loss_and_q.tolist()
            metrics |= {"train/loss": loss, "train/q_mean": mean_q_value * self.get_value_scale()}
        return metrics

    @contextmanager
    def allocate_training_resources(self) -> Iterator[None]:
        cuda_devices = [self.device] if self.device.type == "cuda" else []
        with (
            configure_torch(self.device, self._uses_large_images, self.settings.spare_cores),
            torch.random.fork_rng(cuda_devices),
        ):
            seed = self._derive_torch_seed(AgentStream.GLOBAL_TORCH_GENERATOR)
            self._get_global_generator().manual_seed(seed)
            with self._allocate_buffers():
                self._learner_selector = LearnerSelector(self._create_reference_learner())
                self._select_learner()
                try:
                    yield
                finally:
                    del self._learner_selector, self._selected_learner
                    self.network.zero_grad()

    @contextmanager
    def expose_parameters(self) -> Iterator[None]:
        yield
        self._handle_network_change()

    def check_divergence(self) -> None:
        if self._latest_loss_and_q is not None:
            loss, _ = self._latest_loss_and_q.tolist()
            if not math.isfinite(loss):
                raise create_divergence_error(f"the loss is {loss}")

    def get_agent_info(self) -> AgentInfo:
        parameter_count = self._count_network_parameters()
        description = f"{self._get_network_name()} of {parameter_count:,} parameters"
        for spec in filter(None, self.spaces.image_specs):
            channels, height, width = spec.shape
            description += f", on {height}x{width} images with {channels} channels"
        # The weights, their gradients and the optimizer's two moments.
        memory_bytes = 4 * sum(np.asarray(array).nbytes for array in self.state_dict().values())
        return AgentInfo(description, format_device(self.device), parameter_count, memory_bytes)

    def get_state(self) -> State:
        return super().get_state() | {
            "device": self.device,  # only to preserve references from a user's objects
            "head": self.head,
            "generator": self.generator,
            "global_generator": self._get_global_generator(),
            "update_metrics": self._latest_loss_and_q,
            "observation_statistics": self._observation_statistics,
            "value_scale": self._learned_value_scale,
            "learner": self._learner_selector.reference,
        }

    def set_state(self, state: SavedState) -> None:
        if self._unparametrized_weight_keys:
            raise UsageError(
                "This run cannot be resumed, because a checkpoint does not store the "
                f"parametrization that was added to {', '.join(self._unparametrized_weight_keys)} "
                "during training. Its policy still loads. For a run that resumes, apply the "
                "parametrization in the __init__ of a subclass of the agent."
            )
        self._learner_selector.reference.set_modules(self.network, self.head)  # it may be pruned
        super().set_state(state)
        state.restore("device", self.device)
        state.restore("head", self.head)
        state.restore("generator", self.generator)
        state.restore("global_generator", self._get_global_generator())
        self._latest_loss_and_q = state["update_metrics"]
        state.restore("observation_statistics", self._observation_statistics)
        state.restore("value_scale", self._learned_value_scale)
        state.restore("learner", self._learner_selector.reference)
        self._select_learner()

    @abstractmethod
    def _allocate_buffers(self) -> AbstractContextManager[None]:
        """Return a context in which the agent has its replay buffer or rollout buffer."""

    @abstractmethod
    def _create_reference_learner(self) -> Learner:
        """Return the reference learner for the agent's network."""

    @abstractmethod
    def _rescale_stored_values(self, factor: float) -> None:
        """Multiply the normalized values that the agent stores outside `network` by `factor`."""

    def _select_learner(self) -> None:
        self._selected_learner = self._learner_selector.select_learner(self)

    def _handle_network_change(self) -> None:
        self._learner_selector.reference.set_modules(self.network, self.head)
        self._select_learner()

    def _select_exploring_actions(
        self, observations: Observations, q_values: np.ndarray, rows: np.ndarray, masks: Masks
    ) -> np.ndarray:
        q_values = self._convert_to_reward_units(q_values)
        actions = super()._select_exploring_actions(observations, q_values, rows, masks)
        if self._learner_selector.has_new_hooks():  # a user's exploration strategy can add one
            self._handle_network_change()
        return actions

    def _create_network_inputs(self, observations: Observations) -> Tensor:
        return to_device(self._network_input_encoder.encode(observations), self.device)

    def _apply_step_settings(self, step: Step) -> Step:
        """Return `step` with `clip_rewards` and `terminal_on_life_loss` applied."""
        if self.settings.clip_rewards:
            step = step._replace(rewards=step.rewards.clip(-1, 1))
        if step.life_lost is not None and not self.settings.terminal_on_life_loss:
            step = step._replace(life_lost=None)
        return step

    def _update_normalization(self, step: Step) -> None:
        if self._observation_statistics is not None:
            self._observation_statistics.add_observations(step.observations, self.updates > 0)
        if self._learned_value_scale is not None:
            self._update_value_scale(self._learned_value_scale, step.rewards)

    def _update_value_scale(self, scale: ValueScale, rewards: np.ndarray) -> None:
        """Update `scale` from `rewards` while preserving the learned Q-values, as Pop-Art does.

        See van Hasselt et al. (2016), "Learning values across many orders of magnitude".
        """
        has_learned_values = scale.has_estimate and self.updates > 0
        scale.add_rewards(rewards)
        if not scale.has_estimate or (has_learned_values and not scale.is_outdated()):
            return
        estimate = scale.compute_estimate()
        if has_learned_values and self.head.outputs_are_returns:
            if not self.network.can_rescale_outputs():
                return
            self.network.rescale_outputs(scale.value / estimate)
            self._rescale_stored_values(scale.value / estimate)
        if estimate != scale.value:
            self._set_value_scale(scale, estimate)

    def _set_value_scale(self, scale: ValueScale, value: float) -> None:
        scale.set_value(value)
        self.head.set_value_scale(value)

    def _convert_to_reward_units(self, values: np.ndarray) -> np.ndarray:
        scale = self.get_value_scale()
        return values if scale == 1 else values * scale

    def _record_update_metrics(self, metrics: Tensor) -> None:
        self._latest_loss_and_q = metrics
        if metrics.is_cpu:  # a GPU read would block, so on a GPU `_copy_to_host` checks the loss
            self.check_divergence()

    def _copy_to_host(self, q_values: Tensor) -> np.ndarray:
        """Return the normalized Q-values to act on as an array, or raise `DivergenceError`."""
        array = q_values.cpu().numpy()
        if not q_values.is_cpu:  # the copy has synchronized with the GPU already
            self.check_divergence()
        if math.isnan(array.max()):
            raise create_divergence_error("a Q-value is nan")
        return array

    def _is_budget_exhausted(self) -> bool:
        return self.context.budget.compute_fraction(self.steps, self.episodes) >= 1

    def _get_global_generator(self) -> torch.Generator:
        """Return torch's default generator on the device, which dropout in a user's torso uses."""
        if self.device.type == "cuda":
            return torch.cuda.default_generators[self.device.index]
        return torch.default_generator

    def _get_network_name(self) -> str:
        torso = self.settings.torso
        if torso not in BUILTIN_TORSOS:
            return f"a network (torso={torso})"
        if any(self.spaces.image_specs) and torso != "mlp":
            return "an IMPALA CNN" if torso == "impala" else "a CNN"
        return "a one-hot MLP" if self.spaces.observation_kind == "discrete" else "an MLP"

    def _count_network_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.network.parameters())

    def _derive_torch_seed(self, stream: AgentStream) -> int:
        return int(derive_seed(self.context.seed, stream).generate_state(1)[0])
