import pytest

from powertrip_lib import Scenario
from powertrip_lib.experiments.result_wording import describe


@pytest.mark.parametrize(
    ("changes", "charged"),
    [
        ({"compute_time": "117 s", "local_steps": 1}, "1.5 GB updates and 23.4 s of compute a round"),
        ({"compression": "fp16", "work": "pooled"}, "750 MB updates and 160 s of compute a round"),
        ({"update_size": "auto", "local_epochs": 2}, "21.5 kB updates and 8 s of compute for 100 samples"),
    ],
)
def test_a_caption_states_what_the_clock_charged(changes, charged):
    assert f"; {charged};" in describe(Scenario(**changes), [0])
