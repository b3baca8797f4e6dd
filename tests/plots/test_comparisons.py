import warnings

import matplotlib.pyplot as plt
import pandas as pd

from powertrip_lib import PowerTrip, paired, plots
from powertrip_lib.paper import beside_paper
from powertrip_lib.plots.plot_style import axes

RUNS = pd.DataFrame(
    {"policy": ["static:k=5"] * 2 + [r"Mine:tag=$\oops$"] * 2, "seed": [0, 1] * 2, "time_s": [300, 500, 100, 140]}
    | {"reached": [True, False, True, True], "status": ["reached", "not reached", "reached", "reached"]}
    | {"rounds": 5, "k": 5, "accuracy": 0.5}
)


def test_bars_are_means_a_miss_is_marked_and_names_stay_text():
    _, ax = plt.subplots()
    assert plots.time_to_accuracy(RUNS, ax) is ax
    ax.figure.canvas.draw()  # would raise if the name were read as mathematics
    assert [bar.get_width() for bar in ax.patches] == [120, 400]
    assert [text.get_text() for text in ax.texts] == ["120 s", "over 400 s"]
    assert ax.get_yticklabels()[1].get_text() == "Static (k = 5): 1 of 2 not reached"


def test_beside_the_paper_the_bars_keep_half_the_width_and_a_saving_is_paired_on_shared_seeds():
    """Static's mean is below PowerTrip's, but it ran only the seed on which PowerTrip took half its time."""
    each = RUNS.iloc[1:].assign(policy=["static:k=5", *[PowerTrip().label] * 2], time_s=[4000, 9000, 2000])
    ax = plots.time_to_accuracy(beside_paper(9, each.assign(reached=True, status="reached")))
    ax.figure.canvas.draw()
    assert {"50%", "44%", "0.65 h"} <= {text.get_text() for text in ax.texts}
    assert ax.get_position().width > 0.5
    without_hours = plots.time_to_accuracy(beside_paper(9, each, hours=False))
    assert "0.65 h" not in {text.get_text() for text in without_hours.texts}


def test_a_large_loss_stands_where_it_is_under_the_name_of_its_world():
    row = {"world": "pooled", "policy": PowerTrip().label, "bound": "exact", "paper": 0.44}
    pairs = pd.DataFrame([row | {"saving": -0.79, "saving_low": -1.1, "saving_high": -0.5}])
    (ax,) = plots.draw("savings_by_world", pairs).axes
    assert (list(ax.lines[-1].get_xdata()), ax.get_xlim()[1] > 2.1) == ([1.79], True)
    assert ax.get_yticklabels()[0].get_text() == "One shared batch"


def test_if_none_arrives_the_closest_leads_and_not_the_first_to_give_up():
    missed = RUNS.assign(reached=False, accuracy=[0.7, 0.7, 0.1, 0.1])
    missed.insert(0, "update_size", 1e9)
    missed.insert(0, "compute_time", 2.0)
    assert plots.winners(missed).texts[0].get_text().endswith("over 400 s")


def test_a_winner_must_arrive_under_every_seed():
    quicker_miss = RUNS.assign(time_s=[30, 50, 100, 140])
    quicker_miss.insert(0, "update_size", 1e9)
    quicker_miss.insert(0, "compute_time", 2.0)
    assert plots.winners(quicker_miss).texts[0].get_text() == "Mine\n120 s"


def test_a_run_that_diverged_gets_no_bar_no_first_place_and_no_saving():
    blown = RUNS.assign(time_s=[3, 5, 100, 140], reached=False, accuracy=[0.7, 0.7, 0.1, 0.1])
    blown["status"] = ["diverged", "not reached", "not reached", "not reached"]
    ax = plots.time_to_accuracy(blown)
    assert [bar.get_width() for bar in ax.patches] == [120]
    assert ax.get_yticklabels()[1].get_text().endswith("2 of 2 not reached, 1 diverged")
    assert [text.get_text() for text in plots.savings(paired(blown, "Mine")).texts] == ["diverged"]
    blown.insert(0, "update_size", 1e9)
    blown.insert(0, "compute_time", 2.0)
    assert [text.get_text() for text in plots.winners(blown).texts] == ["Mine\nover 120 s"]
    assert [text.get_text() for text in plots.winners(blown.assign(status="diverged")).texts] == ["all diverged"]


def test_money_may_be_negative_and_is_then_saved_in_dollars():
    runs = RUNS.assign(reached=True, status="reached", cost_usd=[-30, -10, 5, 15])
    ax = plots.time_to_accuracy(runs, by="money")
    assert ([bar.get_width() for bar in ax.patches], ax.get_xlim()[0] < -30) == ([-20, 10], True)
    ax = plots.savings(paired(runs, "Mine", by="money"))
    assert (ax.get_xlabel(), list(ax.lines[-1].get_xdata())) == ("Money saved against the baseline (USD)", [30])
    static = runs.assign(policy=["static:k=5"] * 2 + ["static:k=9"] * 2)
    legends = [plots.valley(static, by=by).get_legend().texts[-1].get_text() for by in ("time", "money")]
    assert legends == ["k* = 9", "k* = 5"]


def test_letters_that_the_font_lacks_give_one_warning_and_stay_distinct():
    with warnings.catch_warnings(record=True, action="default") as said:
        ax = axes(None, "東京 Zürich", "大阪")
        ax.figure.canvas.draw()
    assert (ax.get_xlabel(), len(said)) == ("[6771][4EAC] Zürich", 1)
