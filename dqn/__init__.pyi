from .comparison.api import compare as compare
from .core.agent import Agent as Agent
from .core.agent import LearningAgent as LearningAgent
from .core.exploration import Exploration as Exploration
from .core.registry import register as register
from .core.settings import LearningSettings as LearningSettings
from .deep.dqn import DQN as DQN
from .deep.heads.base import Head as Head
from .deep.replay.samplers import Sampler as Sampler
from .deep.settings import DQNSettings as DQNSettings
from .diagnostics.check_agent import check_agent as check_agent
from .evaluation.evaluator import evaluate as evaluate
from .evaluation.playback import play as play
from .exports.api import export as export
from .storage.policy_file import load as load
from .sweeps.api import sweep as sweep
from .training.api import train as train
from .training.run import Run as Run
from .utils.errors import LadderError as LadderError
from .utils.errors import UsageError as UsageError

__version__: str
