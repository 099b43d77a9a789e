"""The rows of TensorBoard's HParams tab, as TensorBoard's own backend lists them."""

from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

import dqn
from tests.helpers import FINAL_LOG_ONLY

SHORT_RUN = {"total_steps": 16, "num_envs": 8, "eval__episodes": 1, **FINAL_LOG_ONLY}


def list_rows(log_directory):
    """Return a dict from the name of each row to its SessionGroup message."""
    multiplexer = EventMultiplexer().AddRunsFromDirectory(log_directory)
    multiplexer.Reload()
    provider = MultiplexerDataProvider(multiplexer, log_directory)
    context = backend_context.Context(TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(
        slice_size=100, allowed_statuses=api_pb2.Status.values()
    )
    response = list_session_groups.Handler(RequestContext(), context, "", request).run()
    return {group.name.replace("\\", "/"): group for group in response.session_groups}


def test_runs_with_equal_directory_names_get_separate_rows(train):
    for agent in ("q_learning", "sarsa"):
        train(agent, "frozenlake", run_dir=f"runs/{agent}/seed0", **SHORT_RUN)
    agents = {
        name: row.hparams["agent.name"].string_value for name, row in list_rows("runs").items()
    }
    assert agents == {"q_learning/seed0": "q_learning", "sarsa/seed0": "sarsa"}


def test_extended_run_shows_its_latest_budget_and_metrics(train):
    train("q_learning", "frozenlake", run_dir="runs/a", **SHORT_RUN)
    for total_steps in (32, 48):
        dqn.train(resume="runs/a", total_steps=total_steps, progress=False)
        [row] = list_rows("runs").values()
        assert row.hparams["total_steps"].number_value == total_steps
        assert max(metric.training_step for metric in row.metric_values) == total_steps
