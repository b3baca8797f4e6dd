"""Run, edit and run again, in a live kernel."""

import nbformat
import pytest
from jupyter_client.manager import run_kernel

from powertrip_lib.base.paths import PROJECT

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    """Runs cells until one fails, and returns that one's traceback."""
    with run_kernel(cwd=tmp_path) as kernel:

        def cells(*sources):
            replies = (kernel.execute_interactive(one, timeout=300, output_hook=len)["content"] for one in sources)
            return next((reply["traceback"] for reply in replies if reply["status"] != "ok"), None)

        yield cells


def code(name):
    return [cell.source for cell in nbformat.read(PROJECT / "notebooks" / name, 4).cells if cell.cell_type == "code"]


def test_a_parameter_that_is_added_later_is_refused_and_not_ignored(run):
    parameters, start, *_ = code("plan_your_sites.ipynb")
    assert run(parameters, start) is None
    (message,) = run(f'{parameters}\nmax_carbn_kg: str = "200k"', start)
    assert "max_carbn_kg" in message


def test_a_typo_gets_a_suggestion_and_can_be_taken_back(run):
    parameters, start, *_ = code("5_3_policies.ipynb")
    assert run(parameters, start) is None
    (message,) = run(f'{parameters}\nbandwith = "1 Gbit/s"', start)
    assert "Did you mean 'bandwidth'" in message
    assert run(f'{parameters}\nbandwidth = "1 Gbit/s"', start, "assert study.scenario.bandwidth == 1e9") is None
    assert run(parameters, start, "assert study.scenario.bandwidth != 1e9") is None


def test_an_answer_before_the_first_cell_blocks_no_lesson(run):
    assert run("seconds = 11.2", code("lessons/1_what_a_round_costs.ipynb")[0], 'check("1.1", seconds)') is None
