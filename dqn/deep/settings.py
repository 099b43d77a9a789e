"""The settings of DQN and PQN.

This module does not import torch, so that a mistyped key is reported without delay.
"""

from dataclasses import dataclass
from typing import Literal

from dqn.core.fields import Scope, Section, declare_setting
from dqn.core.settings import LearningSettings
from dqn.utils.errors import UsageError

# Each layer is (channels, kernel size, stride).
CNN_ARCHITECTURES = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al., 2015
    "data_efficient": ((32, 5, 5), (64, 5, 5)),  # van Hasselt et al., 2019
    "light": ((16, 8, 4), (32, 4, 2), (32, 3, 1)),  # nature, with half the filters
    "small": ((16, 3, 1),),  # Young and Tian, 2019
}
BUILTIN_TORSOS = ("auto", "mlp", *CNN_ARCHITECTURES, "impala")
BUILTIN_HEADS = ("scalar", "c51", "qr", "iqn")


def _restore_epsilon_without_noise(layer: Section, inherited: Section) -> Section:
    """Enable epsilon-greedy when the config `layer` disables `noisy` and no exploration is left.

    The values are those of the ablation in the Rainbow paper (Hessel et al., 2018).
    """
    had_only_noise = inherited.get("noisy") and inherited.get("exploration_initial_eps") == 0
    if had_only_noise and layer["noisy"] is False:
        return {"exploration_initial_eps": 1.0, "exploration_final_eps": 0.01}
    return {}


def _keep_reward_units_for_custom_head(layer: Section, inherited: Section) -> Section:
    """Disable value normalization for a custom head, which may have constants in reward units."""
    return {} if layer["head"] in BUILTIN_HEADS else {"normalize_values": False}


@dataclass(frozen=True)
class NetworkSettings(LearningSettings):
    """The settings that DQN and PQN share. Intervals count steps, summed over all environments."""

    batch_size: int = declare_setting(
        32, "minibatch size of each update", at_least=1, at_most=2**20
    )
    loss: Literal["huber", "squared"] = declare_setting(
        "huber", "loss of the scalar head: huber or squared"
    )
    optimizer: Literal["adam", "radam", "rmsprop", "nature_rmsprop"] = declare_setting(
        "adam", "adam, radam, rmsprop (centered) or nature_rmsprop (eps inside the square root)"
    )
    adam_eps: float = declare_setting(1e-8, "added to the denominator of Adam or RAdam", above=0)
    rmsprop_eps: float = declare_setting(0.01, "added to the denominator of RMSProp", above=0)
    max_grad_norm: float | None = declare_setting(
        10.0, "maximum norm of the gradient; null disables clipping", above=0
    )
    clip_rewards: bool = declare_setting(False, "clip rewards to [-1, 1] for learning")
    normalize_observations: bool = declare_setting(
        False, "normalize Box observations inside the network, by their running statistics"
    )
    normalize_values: bool = declare_setting(
        False, "learn Q-values in units of the running reward scale; q_values is in reward units"
    )
    terminal_on_life_loss: bool = declare_setting(
        False, "on Atari, treat a lost life as terminal in the target"
    )

    dueling: bool = declare_setting(False, "separate value and advantage streams (Wang, 2016)")
    noisy: bool = declare_setting(
        False,
        "explore with noisy linear layers (Fortunato, 2018)",
        implies=_restore_epsilon_without_noise,
    )
    noisy_scale: float = declare_setting(0.5, "initial scale of the noise, sigma zero", above=0)
    random_shift: int = declare_setting(
        0, "maximum shift of image augmentation, in pixels (Yarats, 2021)", at_least=0, at_most=64
    )

    torso: str = declare_setting(
        "auto",
        f"feature extractor: {', '.join(BUILTIN_TORSOS)} or module:Class",
        builtin_components=BUILTIN_TORSOS,
        replaces=("convolutions",),
    )
    convolutions: tuple[tuple[int, ...], ...] | None = declare_setting(
        None,
        "a custom CNN, as [channels, kernel, stride] per layer",
        at_least=1,
        at_most=2**12,
        replaces=("torso",),
    )
    impala_width: int = declare_setting(
        1, "multiplier of the IMPALA CNN's channels", at_least=1, at_most=32
    )
    impala_pool: int | None = declare_setting(
        None, "height and width to which the IMPALA CNN's output is pooled", at_least=1
    )
    spectral_norm: bool = declare_setting(
        False,
        "spectral normalization in the IMPALA CNN's residual blocks",
        requires={"torso": "impala"},
    )
    hidden_sizes: tuple[int, ...] = declare_setting(
        (64, 64), "units in each hidden linear layer", at_least=1, at_most=2**16
    )
    layer_norm: bool = declare_setting(False, "LayerNorm after each hidden linear layer")
    conv_layer_norm: bool = declare_setting(
        False, "LayerNorm over the channels after each convolution, except in the IMPALA CNN"
    )
    weight_init: Literal["uniform", "he_normal"] = declare_setting(
        "uniform", "initialization of the built-in layers: uniform, as in torch, or he_normal"
    )
    subtract_background: bool = declare_setting(
        False, "subtract each pixel's median over the first steps from the images"
    )
    pixel_scale: float = declare_setting(
        255.0, "divisor of pixel values in the range 0 to 255", above=0
    )
    precision: Literal["auto", "bf16", "float32"] = declare_setting(
        "auto", "precision of a CNN's torso; auto is bf16 on large images if the hardware has it"
    )
    spare_cores: int = declare_setting(
        0,
        "CPU cores that a CNN on the CPU leaves free for the emulator",
        at_least=0,
        scope=Scope.EXECUTION,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.convolutions is not None:
            if not self.convolutions or any(len(layer) != 3 for layer in self.convolutions):
                raise UsageError(
                    "agent.convolutions must list [channels, kernel, stride] per layer, not "
                    f"{[list(layer) for layer in self.convolutions]}."
                )
            if self.torso != "auto":
                raise UsageError(
                    f"Set agent.torso or agent.convolutions, not both; got torso={self.torso}."
                )
        for name in ("dueling", "noisy"):
            if getattr(self, name) and not self.hidden_sizes:
                raise UsageError(f"agent.{name} needs at least one layer in agent.hidden_sizes.")


@dataclass(frozen=True)
class DQNSettings(NetworkSettings):
    """The settings of DQN and its extensions. Extend it to add your own fields."""

    buffer_size: int = declare_setting(
        100_000, "capacity of the replay buffer, in transitions", at_least=1, at_most=10**9
    )
    learning_starts: int = declare_setting(1000, "random steps before the first update", at_least=0)
    update_interval: float = declare_setting(
        4.0, "steps per update; 0.5 is two updates per step", above=0
    )
    target_update_interval: int = declare_setting(
        1000, "steps between updates of the target network", at_least=1
    )
    tau: float = declare_setting(
        1.0, "Polyak coefficient of a target update; 1 is a hard update", above=0, at_most=1
    )
    cuda_graphs: bool | None = declare_setting(
        None,
        "capture updates as CUDA graphs; null is true unless there are custom components or hooks",
        scope=Scope.EXECUTION,
    )

    double: bool = declare_setting(
        False, "select the next action with the online network (van Hasselt, 2016)"
    )
    n_steps: int = declare_setting(1, "length of n-step returns", at_least=1, at_most=1000)

    variance_weighting: bool = declare_setting(
        False, "on Discrete observations, lower the loss weight of actions with noisy rewards"
    )

    prioritized: bool = declare_setting(False, "prioritized experience replay (Schaul, 2016)")
    priority_exponent: float = declare_setting(
        0.6, "alpha of prioritized replay; 0 is uniform", at_least=0, at_most=4
    )
    importance_exponent: float = declare_setting(
        0.4, "initial beta of prioritized replay", at_least=0, at_most=1
    )
    anneal_importance: bool = declare_setting(
        True, "raise beta linearly to 1 over the run; false keeps it constant"
    )
    sampler: str | None = declare_setting(
        None, "a custom replay sampler, as module:Class", builtin_components=()
    )

    munchausen: bool = declare_setting(False, "add the log-policy to the reward (Vieillard, 2020)")
    munchausen_scale: float = declare_setting(
        0.9, "alpha, the weight of the log-policy bonus", at_least=0, at_most=1
    )
    munchausen_temperature: float = declare_setting(
        0.03, "tau, the temperature of Munchausen's softmax policy", above=0
    )
    munchausen_clip: float = declare_setting(
        -1.0, "lower bound of tau times the log-policy", at_most=0
    )
    munchausen_network: Literal["target", "online"] = declare_setting(
        "target", "network whose policy gives the log-policy bonus: target or online"
    )

    head: str = declare_setting(
        "scalar",
        f"{', '.join(BUILTIN_HEADS)} or module:Class",
        builtin_components=BUILTIN_HEADS,
        implies=_keep_reward_units_for_custom_head,
    )
    num_atoms: int = declare_setting(51, "atoms of C51's support", at_least=2, at_most=10_000)
    v_min: float | None = declare_setting(
        None, "lower bound of C51's support; null adapts to the observed returns"
    )
    v_max: float | None = declare_setting(
        None, "upper bound of C51's support; null adapts to the observed returns"
    )
    num_quantiles: int = declare_setting(
        32, "quantiles of QR-DQN, or IQN's samples in an update", at_least=1, at_most=1024
    )
    acting_quantiles: int = declare_setting(
        32, "IQN's quantile fractions in action selection", at_least=1, at_most=1024
    )
    kappa: float = declare_setting(1.0, "threshold of the quantile Huber loss", above=0)
    quantile_priority: Literal["loss", "td_error"] = declare_setting(
        "loss", "replay priority of QR-DQN and IQN: loss, or td_error for the absolute TD error"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise UsageError(
                f"agent.v_min ({self.v_min}) must be below agent.v_max ({self.v_max})."
            )
        if self.head == "iqn" and not self.hidden_sizes:
            raise UsageError("agent.head=iqn needs at least one layer in agent.hidden_sizes.")


@dataclass(frozen=True)
class PQNSettings(NetworkSettings):
    """The settings of PQN."""

    rollout_steps: int = declare_setting(
        4096, "steps in each rollout, over all environments", at_least=1, at_most=10**8
    )
    n_epochs: int = declare_setting(2, "epochs over each rollout", at_least=1, at_most=1000)
    trace_decay: float = declare_setting(0.65, "lambda of Peng's Q(lambda)", at_least=0, at_most=1)
