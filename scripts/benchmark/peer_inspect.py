"""One whole evaluation in Inspect AI: one sample, a fixed answer, no model and no isolation."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import sandbox


@solver
def answer():
    async def solve(state, generate):
        state.output = ModelOutput.from_content("none", (await sandbox().exec(["echo", "42"])).stdout)
        return state

    return solve


task = Task(
    dataset=[Sample(input="The answer?", target="42")], solver=answer(), scorer=includes(), sandbox="local"
)
(log,) = eval(task, model="mockllm/model", log_dir=sys.argv[1], display="none")
sys.exit(log.status != "success" or log.results.scores[0].metrics["accuracy"].value != 1)
