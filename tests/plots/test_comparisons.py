import warnings

import matplotlib.pyplot as plt
import pandas as pd

from powertrip_lib import paired, plots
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
    assert [text.get_text() for text in ax.texts] == ["120 s", "over 400 s: 1 of 2 not reached"]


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
    assert [text.get_text() for text in ax.texts][1] == "2 of 2 not reached, 1 diverged"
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
