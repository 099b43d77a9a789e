"""The plots of Q-values on grid worlds, Taxi and Blackjack."""

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dqn.config.builders import create_env_spec
from dqn.envs.layout import StateLayout
from dqn.envs.settings import GymSettings
from dqn.mdp.solvers import compute_optimal_q_values
from dqn.visualization import grid_plot, taxi_plot
from dqn.visualization.blackjack_plot import compute_action_gaps
from dqn.visualization.canvas import COLORBAR_HEIGHT
from dqn.visualization.colors import VIRIDIS, ColorScale
from dqn.visualization.plots import draw_value_snapshots
from dqn.visualization.state_descriptions import describe_state
from tests.helpers import have_equal_weights

UNIT_SCALE = ColorScale(VIRIDIS, low=0, high=1, label="")
LOW_COLOR = (0x44, 0x01, 0x54)
HIGH_COLOR = (0xFD, 0xE7, 0x25)


def encode_taxi_state(row, column, passenger_location, destination):
    return gym.make("Taxi-v4").unwrapped.encode(row, column, passenger_location, destination)


def test_grid_triangle_has_the_color_of_its_action():
    layout = StateLayout("grid", ("S",), actions=(3, 2, 1, 0))  # as in FrozenLake, 2 moves right
    values = np.array([[0.0, 0, 1, 0]])
    image = grid_plot.draw_grid_plot(layout, values, UNIT_SCALE, title="", show_policy=False)
    x = image.width // 2
    y = grid_plot.TITLE_HEIGHT + grid_plot.MAX_CELL_SIZE // 2
    up_right_down_left = [(x, y - 9), (x + 9, y), (x, y + 9), (x - 9, y)]
    colors = [image.getpixel(point) for point in up_right_down_left]
    assert colors == [LOW_COLOR, HIGH_COLOR, LOW_COLOR, LOW_COLOR]


@pytest.mark.parametrize(
    ("settings", "step_count"),
    [
        (GymSettings("FrozenLake-v1", {"is_slippery": False}), 6),
        (GymSettings("CliffWalking-v1"), 13),
    ],
)
def test_greedy_path_matches_environment_trajectory(settings, step_count):
    env_spec = create_env_spec(settings)
    q_table = compute_optimal_q_values(env_spec.model, 0.99)
    env = gym.make(settings.id, **settings.kwargs)
    states = [env.reset(seed=0)[0]]
    for _ in range(step_count):
        states.append(env.step(int(q_table[states[-1]].argmax()))[0])
    expected_cells = [divmod(state, len(env_spec.layout.rows[0])) for state in states]
    assert grid_plot.compute_greedy_path(env_spec.layout, q_table) == expected_cells


@pytest.mark.parametrize(
    ("layout", "shape"), [(StateLayout("taxi"), (500, 6)), (StateLayout("grid", ("S",)), (1, 4))]
)
def test_value_plots_share_one_color_scale(layout, shape):
    images = draw_value_snapshots(layout, [(0, 0, np.full(shape, value)) for value in (-3.0, 5.0)])
    maps = [image.crop((0, 0, image.width, image.height - COLORBAR_HEIGHT)) for image in images]
    colors = [{color for _, color in image.getcolors(2**16)} for image in maps]
    assert [found & {LOW_COLOR, HIGH_COLOR} for found in colors] == [{LOW_COLOR}, {HIGH_COLOR}]


def test_taxi_state_is_drawn_in_its_panel_and_cell():
    values = np.zeros(500)
    values[encode_taxi_state(1, 3, 4, 2)] = 1
    image = taxi_plot.draw_taxi_plot(values, np.zeros(500, int), UNIT_SCALE, title="")
    pixels = np.array(image)[:-COLORBAR_HEIGHT]
    y, x = np.argwhere((pixels == HIGH_COLOR).all(axis=2)).mean(axis=0)
    passenger_location, panel_y = divmod(y - taxi_plot.TOP_MARGIN, taxi_plot.PANEL_STRIDE)
    destination, panel_x = divmod(x - taxi_plot.LEFT_MARGIN, taxi_plot.PANEL_STRIDE)
    row, column = panel_y // taxi_plot.CELL_SIZE, panel_x // taxi_plot.CELL_SIZE
    assert (row, column, passenger_location, destination) == (1, 3, 4, 2)


def test_taxi_state_description_matches_gymnasium_encoding():
    layout = create_env_spec(GymSettings("Taxi-v4")).layout
    expected = "taxi in row 4, column 2; passenger at Y, destination R"
    assert describe_state(layout, encode_taxi_state(3, 1, 2, 0)) == expected
    description = describe_state(layout, encode_taxi_state(0, 4, 4, 3))
    assert description.endswith("passenger in taxi, destination B")


def test_blackjack_plot_shows_basic_strategy(train):
    run = train("q_learning", "blackjack", total_steps=100_000, pictures=True)
    hard_hand_action_gaps = compute_action_gaps(run.agent)[0]
    assert (hard_hand_action_gaps[:3] < 0).all()  # stick on 19 to 21
    assert hard_hand_action_gaps[-1, 5:].mean() > 0  # hit on 12 against a 7 or higher
    assert (run.dir / "values.png").exists()


@pytest.mark.parametrize("agent", ["q_learning", "dqn"])
def test_plots_and_videos_are_written_without_changing_the_weights(train, agent):
    run = train(agent, "maze", total_steps=8000, pictures=True, record="gif")
    events = EventAccumulator(str(run.dir), {"images": 0}).Reload()
    for name in ("values", "error"):
        first_event, *_, last_event = events.Images(f"pictures/{name}")
        assert first_event.step < last_event.step == run.summary["steps"]
        assert last_event.encoded_image_string == (run.dir / f"{name}.png").read_bytes()
    for name in ("values", "early", "late"):
        with Image.open(run.dir / f"{name}.gif") as animation:
            assert animation.n_frames > 5
    assert have_equal_weights(run.agent, train(agent, "maze", total_steps=8000).agent)
