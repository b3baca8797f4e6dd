import re

import nbformat
import numpy as np
import pytest

from powertrip_lib import Policy
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.lessons import check

LESSONS = PROJECT / "notebooks" / "lessons"


def printed(notebook, capsys):
    """Runs the cells here, and with three rounds to a run, as a kernel for each lesson would load torch anew."""
    names = {"__name__": "__main__"}
    for cell in nbformat.read(notebook, 4).cells:
        if cell.cell_type == "code":
            exec(re.sub(r"(?<=Scenario\()(max_rounds=\d+|(?=\)))", "max_rounds=3", cell.source), names)
    return capsys.readouterr().out.splitlines()


def policy(select):
    class Answer(Policy):
        k: int = 20

        def select(self, view):
            return select(view, self.k)

    return Answer


def quickest(view):
    return np.argsort(view.scenario.compute_time / view.power + view.delay_s)


def grown(view):
    return 5 + 2 * len(view.history)


def scaled(x):
    return (x - x.min()) / np.ptp(x)


def test_the_solutions_pass(capsys):
    assert printed(LESSONS / "solutions.ipynb", capsys) == ["Right."] * 12


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(LESSONS.glob("[0-9]*.ipynb")), ids=lambda path: path.stem)
def test_a_lesson_runs_to_its_end_with_no_exercise_done(path, capsys):
    assert printed(path, capsys) == ["Not yet. Replace the ... with your answer."] * 3


MISTAKES = [
    ("1.1", 14 / 10, "bits a second"),
    ("1.1", 7 * 8 / 10, "two bytes"),
    ("1.1", 7 / 10, "two bytes, and each byte is eight bits"),
    ("1.1", 14 / 8 / 10, "do not divide"),
    ("1.1", 22.4, "way to the aggregator only"),
    ("1.1", 10 / 112, "upside down"),
    ("1.1", 112e9 / (10 * 2**30), "not 2^30"),
    ("1.1", 112e9 / 10, "thousands"),
    ("1.1", 7e6 * 16 / 10e9, "thousands"),
    ("1.1", "11.2 s", "without quotes or a unit"),
    ("1.1", 5, "size in bits"),
    ("1.2", 500e3 / 700, "times the PUE"),
    ("1.2", 500_000 // 700, "times the PUE"),
    ("1.2", 714.3, "times the PUE"),
    ("1.2", 715, "times the PUE"),
    ("1.2", 500_000 / 770, "part of a GPU"),
    ("1.2", 649.35, "part of a GPU"),
    ("1.2", 650, "over the budget"),
    ("1.2", 500e3 / 700 * 1.1, "fewer GPUs, not more"),
    ("1.2", int(500e3 * 0.9 / 700), "divide by 1.1"),
    ("1.2", 500 // 770, "1,000 W"),
    ("1.2", 1000, "owns"),
    ("1.2", 648, "Divide the spare watts"),
    ("1.3", lambda w, p, d: 33, "same result whatever"),
    ("1.3", lambda w, p, d: w / p.min() + d.min(), "its own delay"),
    ("1.3", lambda w, p, d: w / p.min() + d[p.argmin()], "weakest site is not always"),
    ("1.3", lambda w, p, d: w / p[d.argmax()] + d.max(), "farthest site is not always"),
    ("1.3", lambda w, p, d: w / p.min() + 1, "Given 3, [0.9, 0.4], [30, 2.5], yours returns 8.5, not 33.333."),
    ("1.3", lambda w, p, d: (w / p + d)[1], "yours returns 10,"),
    ("1.3", lambda w, p, d: max(8 / p + d), "use work_s"),
    ("1.3", lambda w, p, d: w / p + d, "one number"),
    ("1.3", lambda w, p, d: (w / p + d).mean(), "average"),
    ("1.3", lambda w, p, d: min(w / p + d), "not for the first"),
    ("1.3", lambda w, p, d: sum(w / p + d), "same time"),
    ("1.3", lambda w, p, d: np.argmax(w / p + d), "which site"),
    ("1.3", lambda w, p, d: (w / p).max() + d.max(), "add first"),
    ("1.3", lambda w, p, d: (w * p + d).max(), "divide by it"),
    ("1.3", lambda w, p, d: max((w + d) / p), "computing only"),
    ("1.3", lambda w, p, d: max(w / (p + d)), "brackets"),
    ("1.3", lambda w, p, d: max(w / p), "add the delay"),
    ("1.3", lambda w, p, d: w + max(d), "divide the work"),
    ("1.3", lambda w, p, d: max(*w / p, *d), "add the two"),
    ("1.3", lambda w, p, d: None, "add a return"),
    ("1.3", lambda w, p, d: w / p + e, "raised NameError"),  # noqa: F821
    ("1.3", 33.0, "function itself"),
    ("2.1", lambda p, d, a, b: a * p - b * d, "scale both"),
    ("2.1", lambda p, d, a, b: a * p / max(p) - b * d / max(d), "becomes 0, too"),
    ("2.1", lambda p, d, a, b: a * p / sum(p) - b * d / sum(d), "the largest 1"),
    ("2.1", lambda p, d, a, b: a * (p - min(p)) / max(p) - b * (d - min(d)) / max(d), "x.max() - x.min()"),
    ("2.1", lambda p, d, a, b: a * p - b * scaled(d), "power too"),
    ("2.1", lambda p, d, a, b: a * scaled(p) - b * d, "delay too"),
    ("2.1", lambda p, d, a, b: a * scaled(p) + b * scaled(d), "subtract"),
    ("2.1", lambda p, d, a, b: b * scaled(p) - a * scaled(d), "α goes with power"),
    ("2.1", lambda p, d, a, b: a * scaled(p) - (1 - a) * scaled(d), "use beta"),
    ("2.1", lambda p, d, a, b: scaled(p) - scaled(d), "weights"),
    ("2.1", lambda p, d, a, b: b * scaled(d) - a * scaled(p), "sign"),
    ("2.1", lambda p, d, a, b: max(a * scaled(p) - b * scaled(d)), "every site"),
    ("2.1", lambda p, d, a, b: 0.7 * scaled(p) - 0.3 * scaled(d), "yours returns"),
    ("2.2", 5, "lower bound"),
    ("2.2", 40, "longer ones"),
    ("2.2", 80, "fewest rounds"),
    ("2.2", 315, "Which k"),
    ("2.3", 29, "position"),
    ("2.3", 100, "fewest rounds"),
    ("2.3", 1, "shortest round"),
    ("2.3", 250, "least time"),
    ("2.3", 32, "do not add"),
    ("2.3", [10 * (1 + 20 / k) * (9 + 0.2 * k) for k in range(1, 101)], "every k"),
    ("3.1", policy(lambda view, k: np.argsort(view.delay_s)[:k]), "nearest"),
    ("3.1", policy(lambda view, k: np.argsort(view.power)[-k:]), "strongest"),
    ("3.1", policy(lambda view, k: quickest(view)[-k:]), "slowest"),
    ("3.1", policy(lambda view, k: np.sort(view.own_s)[:k]), "argsort"),
    ("3.1", policy(lambda view, k: np.argsort(8 * view.power + view.delay_s)[:k]), "divide by it"),
    ("3.1", policy(lambda v, k: np.argsort((v.scenario.compute_time + v.delay_s) / v.power)[:k]), "computing only"),
    ("3.1", policy(lambda view, k: np.argsort(1 / view.power + view.delay_s)[:k]), "The computing time is"),
    ("3.1", policy(lambda view, k: np.argsort(8 / view.power + view.delay_s)[:k]), "not always 8 s"),
    ("3.1", policy(lambda view, k: quickest(view)[:20]), "use self.k"),
    ("3.1", policy(lambda view, k: quickest(view)[: k + 1]), "one site too many"),
    ("3.1", policy(lambda view, k: quickest(view)), "every site"),
    ("3.1", policy(lambda view, k: None), "add a return"),
    ("3.1", quickest, "your class"),
    ("3.2", policy(lambda view, k: quickest(view)[:5]), "never grows"),
    ("3.2", policy(lambda view, k: quickest(view)[: 5 + 2]), "never grows"),
    ("3.2", policy(lambda view, k: quickest(view)[: grown(view) + 2]), "first round"),
    ("3.2", policy(lambda view, k: quickest(view)[: 5 + len(view.history)]), "Add two"),
    ("3.2", policy(lambda view, k: quickest(view)[: 5 * 2 ** len(view.history)]), "doubles"),
    ("3.2", policy(lambda view, k: quickest(view)[: (5 + 2) * len(view.history)]), "brackets"),
    ("3.2", policy(lambda view, k: quickest(view)[: min(grown(view), 13)]), "not [5, 7, 9, 11, 13, 13]"),
    ("3.2", policy(lambda view, k: range(grown(view))), "first sites in the list"),
    ("3.2", policy(lambda view, k: np.argsort(view.delay_s)[: grown(view)]), "nearest"),
    ("3.2", policy(lambda view, k: None), "add a return"),
    ("3.3", "a", "includes zero"),
    ("3.3", "B", "Not shown"),
    ("3.3", 3, '"a", "b" or "c"'),
    ("4.1", lambda s, d: d, "end early"),
    ("4.1", lambda s, d: max(d, min(s)), "end early"),
    ("4.1", lambda s, d: min(max(s), d), "wait for the first"),
    ("4.1", lambda s, d: s[s <= d].max(), "wait for the first"),
    ("4.1", lambda s, d: max(s[s <= d], default=min(s)), "cannot know"),
    ("4.1", lambda s, d: max(s), "waits for everyone"),
    ("4.1", lambda s, d: max(*s, d), "sooner"),
    ("4.1", lambda s, d: s.clip(max=d), "one number"),
    ("4.2", "a", "sevens"),
    ("4.2", "c", "thrown away"),
    ("4.3", lambda c, d: max(c + d), "lesson 1"),
    ("4.3", lambda c, d: max(c) + max(d), "do not add up"),
    ("4.3", lambda c, d: np.where(c > d, c, d), "own time"),
    ("4.3", lambda c, d: max(c), "Sending is not free"),
    ("4.3", lambda c, d: max(d), "Computing is not free"),
    ("4.3", lambda c, d: max(map(min, c, d)), "longer of its two"),
    ("4.3", lambda c, d: np.mean([*map(max, c, d)]), "average"),
]


@pytest.mark.parametrize(("exercise", "answer", "hint"), MISTAKES)
def test_a_typical_wrong_answer_gets_its_own_hint(capsys, exercise, answer, hint):
    check(exercise, answer)
    said = capsys.readouterr().out
    assert (said.startswith("Not yet."), hint in said) == (True, True), said


def scaling_in_place(power, delay, alpha, beta):
    for values in (power, delay):
        values -= values.min()
        values /= values.max()
    return alpha * power - beta * delay


def remembering(view, _k):
    view.memory["k"] = view.memory.get("k", 3) + 2
    return [view.sites.names[site] for site in quickest(view)[: view.memory["k"]]]


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        (1.1, 11.2),
        ("1.2", 649.0),
        ("1.3", lambda w, p, d: max(w / one + other for one, other in zip(p, d, strict=True))),
        ("2.1", scaling_in_place),
        ("2.3", (20 * 9 / 0.2) ** 0.5),
        ("3.1", policy(lambda view, k: np.argpartition(view.own_s, k)[:k].tolist())(k=5)),
        ("3.2", policy(remembering)),
        ("3.3", " C. "),
        ("4.1", lambda s, d: np.clip(d, min(s), max(s))),
        ("4.3", lambda c, d: max(max(c), max(d))),
    ],
)
def test_another_right_answer_is_accepted(capsys, exercise, answer):
    check(exercise, answer)
    assert capsys.readouterr().out == "Right.\n"


def counting_on_self():
    class Answer(Policy):
        def select(self, view):
            self.count = 5

    return Answer


@pytest.mark.parametrize(
    ("exercise", "answer", "words"),
    [
        ("4.3", lambda c, d: np.maximum(c, d)[(c + d).argmax()], "largest sum"),
        ("4.3", lambda c, d: max(c, d), "np.maximum"),
        ("3.2", counting_on_self(), "view.memory"),
    ],
)
def test_a_slip_of_python_or_a_lucky_rule_gets_a_hint(capsys, exercise, answer, words):
    check(exercise, answer)
    assert words in capsys.readouterr().out
