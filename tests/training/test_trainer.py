"""The order in which a `Trainer` sends events to its hooks."""

import math
import signal

import pytest

from dqn.training import run as run_module
from dqn.training import trainer as trainer_module
from dqn.training.hooks.base import Hook
from tabular.td import TDAgent
from tests.helpers import StepCounterEnv
from tests.training.helpers import create_faulty_factory

TWO_LOG_STEPS = {"total_steps": 20, "num_envs": 1, "log_interval": 10, "eval__interval": 20}
LOG_STEP_EVENTS = ["measure", "log", "progress", "pause"]
FINAL_EVENTS = ["measure", "final_measure", "log", "progress", "pause", "training_end"]


class RecordingHook(Hook):
    """Appends (name, event, agent.steps) to `events` for each event."""

    def __init__(self, name, events):
        self.name = name
        self.events = events

    def record_event(self, event, trainer):
        self.events.append((self.name, event, trainer.agent.steps))

    def on_training_start(self, trainer, exit_stack):
        self.record_event("training_start", trainer)
        exit_stack.callback(self.record_event, "exit", trainer)

    def on_measure(self, trainer):
        self.record_event("measure", trainer)

    def on_final_measure(self, trainer):
        self.record_event("final_measure", trainer)

    def on_log(self, trainer):
        self.record_event("log", trainer)

    def on_progress(self, trainer):
        self.record_event("progress", trainer)

    def on_pause(self, trainer):
        self.record_event("pause", trainer)

    def on_training_end(self, trainer):
        self.record_event("training_end", trainer)

    def on_results_saved(self, trainer):
        assert (trainer.run_directory / "summary.json").exists()
        self.record_event("results_saved", trainer)

    def on_error(self, trainer, error, is_between_steps):
        position = "between steps" if is_between_steps else "within step"
        self.record_event(f"{type(error).__name__} {position}", trainer)


@pytest.fixture
def events(monkeypatch):
    """Add one recording hook before the built-in hooks and one after, and return their events."""
    recorded_events = []
    create_builtin_hooks = run_module._create_hooks

    def create_hooks(*arguments):
        first, last = (RecordingHook(name, recorded_events) for name in ("first", "last"))
        return [first, *create_builtin_hooks(*arguments), last]

    monkeypatch.setattr(run_module, "_create_hooks", create_hooks)
    monkeypatch.setattr(trainer_module, "MAX_SECONDS_BETWEEN_PAUSES", math.inf)
    return recorded_events


def list_expected_events(events_by_step):
    """Return each event for both hooks in list order, and then their exits in reverse order."""
    expected = [
        (name, event, step)
        for step, step_events in events_by_step.items()
        for event in step_events
        for name in ("first", "last")
    ]
    last_step = max(events_by_step)
    return [*expected, ("last", "exit", last_step), ("first", "exit", last_step)]


def test_event_order_of_finished_run(train, events):
    train("q_learning", "taxi", **TWO_LOG_STEPS)
    assert events == list_expected_events(
        {0: ["training_start"], 10: LOG_STEP_EVENTS, 20: [*FINAL_EVENTS, "results_saved"]}
    )


def test_event_order_after_callback_stops_run(train, events):
    run = train("q_learning", "taxi", callback=lambda log_step: log_step.stop(), **TWO_LOG_STEPS)
    assert events == list_expected_events(
        {0: ["training_start"], 10: [*FINAL_EVENTS, "results_saved"]}
    )
    assert (run.summary["stopped_early"], run.summary["best_steps"]) == (True, 10)


def test_event_order_after_environment_error(train, events):
    factory = create_faulty_factory(15, get_reward=lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train("random", factory, **TWO_LOG_STEPS)
    assert events == list_expected_events(
        {0: ["training_start"], 10: LOG_STEP_EVENTS, 15: ["ZeroDivisionError between steps"]}
    )


def test_event_order_after_agent_error(train, events):
    class FailingAgent(TDAgent):
        def learn(self):
            if self.steps == 15:
                raise RuntimeError

    with pytest.raises(RuntimeError):
        train(FailingAgent, "taxi", **TWO_LOG_STEPS)
    assert events == list_expected_events(
        {0: ["training_start"], 10: LOG_STEP_EVENTS, 15: ["RuntimeError within step"]}
    )


def test_signal_within_step_is_deferred_until_step_completes(train, events):
    def send_signal():
        signal.raise_signal(signal.SIGINT)
        return 1.0

    with pytest.raises(KeyboardInterrupt):
        train("random", create_faulty_factory(15, get_reward=send_signal), **TWO_LOG_STEPS)
    assert events == list_expected_events(
        {0: ["training_start"], 10: LOG_STEP_EVENTS, 16: ["KeyboardInterrupt between steps"]}
    )


def test_expired_hook_deadline_pauses_between_log_steps(train, events, monkeypatch):
    monkeypatch.setattr(RecordingHook, "deadline", 0)
    train("random", lambda: StepCounterEnv(5), **TWO_LOG_STEPS | {"total_steps": 2})
    assert events == list_expected_events(
        {0: ["training_start"], 1: ["progress", "pause"], 2: [*FINAL_EVENTS, "results_saved"]}
    )
