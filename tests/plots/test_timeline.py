import pandas as pd

from powertrip_lib import plots


def test_a_site_waits_until_its_round_ends_or_it_starts_again():
    times = {"start_s": [0, 4, 0], "compute_s": 2, "delay_s": 1, "end_s": 10}
    ax = plots.timeline(pd.DataFrame({"site": ["a", "a", "b"], "dropped": False} | times))
    assert [(bar.get_x(), bar.get_width()) for bar in ax.containers[0]] == [(3, 1), (7, 3), (3, 7)]
