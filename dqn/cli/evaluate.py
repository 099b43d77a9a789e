"""`dqn evaluate RUN [KEY=VALUE ...]`."""

from collections.abc import Sequence

from dqn.cli.overrides import has_help_flag, parse_evaluation_overrides
from dqn.utils.errors import UsageError
from dqn.utils.formatting import format_rows

HELP = """usage: dqn evaluate RUN [KEY=VALUE ...]

Evaluate the greedy policy of a saved agent. RUN is a run directory, or a policy file in one.
Without keys, this repeats the run's final evaluation.

keys:
  eval.episodes, eval.epsilon, eval.max_steps  as in dqn train --help
  seed                                         seed of the evaluation episodes
  device                                       auto, cpu, cuda, cuda:N or mps
  env.*                                        such as env.kwargs.is_rainy=true
  allow                                        comma-separated modules that the run may import"""


def main(arguments: Sequence[str]) -> None:
    if has_help_flag(arguments):
        print(HELP)
        return
    if not arguments:
        raise UsageError("The argument RUN is missing. Use dqn evaluate runs/RUN.")
    run_path, *override_arguments = arguments
    overrides = parse_evaluation_overrides(override_arguments)
    from dqn.evaluation.evaluator import evaluate
    from dqn.evaluation.formatting import format_evaluation

    evaluation = evaluate(run_path, **overrides)
    print(format_rows(format_evaluation(evaluation)))
