"""The notebook on pre-training against its records, and those against training as it is now."""

import nbformat
import pytest

from powertrip_lib import run
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.paper.run_records import job_of, read_records
from powertrip_lib.planner import token_costs

NOTEBOOK = PROJECT / "notebooks" / "pre_training.ipynb"
RECORDS = PROJECT / "figures" / "studies" / "pre_training" / "records" / "pre_training.csv.gz"


def code_cells():
    return [cell for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code"]


@pytest.mark.slow
def test_what_it_says_follows_from_the_records_with_no_training(run_cells, fresh_cache):
    said = [one.data for cell in run_cells(NOTEBOOK) for one in cell if hasattr(one, "_repr_markdown_")]
    kept = [output.data.get("text/markdown") for cell in code_cells() for output in cell.outputs]
    assert said == list(filter(None, kept))
    assert said
    assert not (fresh_cache / "runs").exists()


def test_its_law_is_the_planners():
    (source,) = (cell.source for cell in code_cells() if "def law" in cell.source)
    names = {}
    exec("import numpy as np\n" + source[source.index("def law") :].partition("\n\n\n")[0], names)
    tokens, batch = 1e11, 2e5
    constants = tokens, token_costs.critical_batch(tokens) / batch, token_costs.extra_loss(1e9, 2, 30)
    drift = token_costs.loss_factor(token_costs.extra_loss(1e9, 6, 100))
    assert names["law"](constants, 6, 100) == pytest.approx(
        tokens * token_costs.batch_factor(6 * batch, tokens) * drift
    )


@pytest.mark.parametrize("word", ['"fit_steps": true', '"overlap"', '"buffered:size=1"'])
def test_recorded_runs_begin_the_same_when_retrained(real_data, word):
    real_data("shakespeare")
    key, recorded = next((key, rounds) for key, rounds in read_records([RECORDS]).items() if word in key[0])
    job = job_of(key)
    again = run(job.scenario.replace(max_rounds=4), job.policy, job.seed).rounds
    assert [past.loss for past in again] == pytest.approx(recorded.loss[:4].tolist(), abs=0.01)
    assert [past.seconds for past in again] == pytest.approx(recorded.seconds[:4].tolist())
