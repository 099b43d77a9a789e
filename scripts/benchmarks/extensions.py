"""The returns that DQN's extensions reach. They are the final greedy policy's unless labeled."""

import math
from statistics import mean, median, stdev

from benchmarks.harness import Result, SeedSelector, run_train_command, train_in_process
from benchmarks.output import print_row

PAPER_AGENTS = (
    "dqn_nature",
    "double_dqn",
    "dueling_dqn",
    "prioritized_dqn",
    "c51",
    "qr_dqn",
    "iqn",
    "munchausen_dqn",
    "rainbow",
    "der",
    "drq",
    "btr",
    "pqn",
)
FINAL_EVALUATION_ONLY = {"episodes": 100, "interval": 10**9}
MINATAR_BREAKOUT_ARGUMENTS = (
    "env=benchmarks.minatar_games:MinAtar/Breakout-v0 total_steps=1e6 eval.episodes=100"
)
# The settings of examples/dqn.py in MinAtar (Young and Tian, 2019). The paper tunes the learning
# rate, so this one is an estimate from its sensitivity plot and not the script's 2.5e-4.
MINATAR_DQN_ARGUMENTS = (
    "agent=dqn agent.torso=small agent.hidden_sizes=[128] agent.loss=huber agent.batch_size=32 "
    "agent.optimizer=rmsprop agent.rmsprop_eps=0.01 agent.max_grad_norm=null "
    "agent.learning_rate=2e-3 agent.learning_rate_decay=0 agent.update_interval=1 "
    "agent.buffer_size=1e5 agent.learning_starts=5000 agent.target_update_interval=1000 "
    "agent.exploration_steps=1e5 agent.exploration_final_eps=0.1 "
    "agent.normalize_observations=false agent.normalize_values=false"
)
# All six extensions, with small frames, a small network and infrequent updates, like fast_dqn's.
SMALL_RAINBOW_ARGUMENTS = (
    "agent=rainbow env=pong total_steps=1e6 num_envs=16 env.frame_size=42 "
    "agent.convolutions=[[16,4,2],[32,4,2],[32,3,1]] agent.hidden_sizes=[128] "
    "agent.layer_norm=true agent.subtract_background=true agent.v_min=-2.5 agent.v_max=2.5 "
    "agent.gamma=0.97 agent.n_steps=12 agent.learning_rate=5e-4 agent.learning_rate_decay=0.9 "
    "agent.batch_size=64 agent.update_interval=16 agent.target_update_interval=800 "
    "agent.buffer_size=1e5 agent.learning_starts=5000 agent.spare_cores=1 eval.interval=1e6"
)


def benchmark_paper_agents(select_seeds: SeedSelector) -> None:
    """each paper's agent on Taxi and CartPole, without overrides"""
    criteria = (("taxi", "exact_return", 7.83), ("cartpole", "eval_return", 475))
    for env_name, return_key, threshold in criteria:
        for agent_name in PAPER_AGENTS:
            results = train_in_process(
                select_seeds(5), agent_name, env_name, eval=FINAL_EVALUATION_ONLY
            )
            returns = [result[return_key] for result in results]
            solved_count = sum(value >= threshold for value in returns)
            print_row(
                f"{agent_name}, {env_name}",
                f">= {threshold} on {solved_count} of {len(returns)} seeds, "
                f"minimum {min(returns):.2f}, {_format_cost(results)}",
            )


def benchmark_control(select_seeds: SeedSelector) -> None:
    """fast_dqn on Acrobot, MountainCar and LunarLander"""
    for env_name in ("acrobot", "mountaincar", "lunarlander"):
        results = train_in_process(
            select_seeds(5), "fast_dqn", env_name, eval=FINAL_EVALUATION_ONLY
        )
        returns = [result["eval_return"] for result in results]
        returns_text = ", ".join(f"{value:.0f}" for value in returns)
        print_row(env_name, f"mean {mean(returns):.1f} ({returns_text}), {_format_cost(results)}")


def benchmark_overestimation(select_seeds: SeedSelector) -> None:
    """max Q minus V*, with and without double Q-learning"""
    for label, env_name in (("FrozenLake", "frozenlake"), ("FrozenLake 8x8", "FrozenLake8x8-v1")):
        for agent_name in ("dqn", "double_dqn"):
            results = train_in_process(select_seeds(10), agent_name, env_name)
            curves = [result["curves"]["exact/overestimation"] for result in results]
            texts = [
                f"mean {_format_mean_and_error([mean(curve) for curve in curves])}",
                f"peak {_format_mean_and_error([max(curve) for curve in curves])}",
                f"final {_format_mean_and_error([curve[-1] for curve in curves])}",
            ]
            print_row(f"{agent_name}, {label}", ", ".join(texts))


def benchmark_rainbow(select_seeds: SeedSelector) -> None:
    """Rainbow on Pong, with a small network on 42x42 frames"""
    for seed in select_seeds(1):
        result = run_train_command(f"{SMALL_RAINBOW_ARGUMENTS} seed={seed}")
        text = f"return {result['eval_return']:.2f} after {_format_cost([result])}"
        print_row(f"seed {seed}", text)


def benchmark_minatar_dqn(select_seeds: SeedSelector) -> None:
    """DQN on MinAtar's Breakout at a tuned learning rate (half an hour per seed)"""
    _train_minatar_breakout(MINATAR_DQN_ARGUMENTS, select_seeds(3))


def benchmark_minatar_fast_dqn(select_seeds: SeedSelector) -> None:
    """fast_dqn on MinAtar's Breakout"""
    _train_minatar_breakout("agent=fast_dqn", select_seeds(3))


def _train_minatar_breakout(agent_arguments: str, seeds: range) -> None:
    for seed in seeds:
        result = run_train_command(f"{agent_arguments} {MINATAR_BREAKOUT_ARGUMENTS} seed={seed}")
        training_return = mean(result["curves"]["rollout/ep_rew_mean"][-5:])
        print_row(
            f"seed {seed}",
            f"training return {training_return:.1f}, greedy return {result['eval_return']:.1f}, "
            f"{result['train_seconds']:.0f} s",
        )


def _format_cost(results: list[Result]) -> str:
    seconds = median(result["train_seconds"] for result in results)
    return f"{results[0]['steps']:,} steps in {seconds:.0f} s"


def _format_mean_and_error(values: list[float]) -> str:
    standard_error = stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return f"{mean(values):+.3f} ± {standard_error:.3f}"
