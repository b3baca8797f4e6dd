import numpy as np
import pandas as pd
import pytest
import torch

from powertrip_lib import InputError, Scenario, compare, plots, run, update_bytes
from powertrip_lib.core.training.device_data import DeviceData
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.workloads.data_loading import load
from powertrip_lib.core.workloads.gpt import GPT, SIZES
from powertrip_lib.experiments.result_wording import describe

GPT_ON_TEN = Scenario(workload="gpt", algorithm="diloco", site_count=10)


def test_a_prediction_depends_on_no_later_token():
    torch.manual_seed(0)
    model, tokens = GPT(9, **SIZES["small"]), torch.randint(8, (1, 12))
    changed = tokens.index_fill(1, torch.tensor(5), 8)
    assert (model(tokens) != model(changed)).any(2)[0].tolist() == [False] * 5 + [True] * 7


def test_a_users_text_is_read_as_bytes_and_named_in_the_caption(tmp_path):
    path, text = tmp_path / "poem.txt", "añb " * 50
    path.write_text(text, encoding="utf-8")
    scenario = GPT_ON_TEN.replace(text=path, context_tokens=9, update_size="auto")
    (x, _, _, held_out), _ = load(scenario.corpus)
    assert bytes(np.array(sorted(set(text.encode())))[x].ravel().tolist()).decode() == text
    assert (x.shape, held_out.sum()) == ((25, 10), 2)
    assert update_bytes(scenario) == 4 * (2 * 5 * 32 + 2 * (4 * 32 * 32 + 2 * 32 * 64))
    assert describe(scenario, [0]).startswith("poem.txt, split: shared, small GPT from scratch, target loss 2.25;")


def test_the_text_never_depends_on_the_data_that_is_present(mirror):
    assert describe(GPT_ON_TEN, [0]).startswith("generated text (a made-up language)")
    assert len(load(GPT_ON_TEN.corpus)[0].x) == 102_185
    with pytest.raises(InputError, match="or use builtin_text=shakespeare_gutenberg"):
        load(GPT_ON_TEN.replace(builtin_text="shakespeare").corpus)
    with pytest.raises(InputError, match="use builtin_text=shakespeare"):
        load(GPT_ON_TEN.replace(text="shakespeare").corpus)
    assert not mirror.asked


def test_an_accuracy_that_is_asked_for_replaces_the_default_loss():
    scenario = GPT_ON_TEN.replace(target_accuracy=0.3).replace(max_rounds=3)
    assert (GPT_ON_TEN.target_loss, scenario.target_loss, scenario.target_accuracy) == (1.95, None, 0.3)
    assert Scenario(**scenario.changes()).target_loss is None


def test_under_a_shared_split_every_site_draws_its_own_batches_from_all_that_is_not_held_out():
    site_data = deal_data(Scenario(split="shared"), 3, seed=0)
    assert site_data.samples.tolist() == site_data.labels.sum(axis=1).tolist() == [4000] * 3
    assert not set(site_data.rows) & set(site_data.held_out)
    data = DeviceData(site_data, torch.device("cpu"), 0, "cnn")
    drawn = [data.batches(number, site, 10, 20) for number in (1, 2) for site in (0, 2)]
    assert all(0 <= rows.min() < 200 and 3800 < rows.max() < 4000 for rows in drawn)
    assert len(np.unique(drawn)) > 700  # of 800


def test_loss_curves_against_time_and_tokens():
    scenario = GPT_ON_TEN.replace(max_rounds=2, local_steps=3, power=1, colocated=True)
    curves = pd.concat(run(scenario, f"static:k={k}").curve() for k in (1, 2))
    lines = plots.loss_curves(curves, against="tokens").lines
    assert [line.get_xdata().tolist() for line in lines] == [[384, 768], [768, 1536]]  # 3 steps of 4 · 32
    runs = compare(scenario, ["static:k=2"], seeds=[0], jobs=1)
    line, target = plots.loss_curves(runs).lines
    assert line.get_xydata() == pytest.approx(np.column_stack([[0.96, 1.92], lines[1].get_ydata()]))
    assert target.get_label() == "target 1.95"


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["synchronous", "deadline", "overlap", "buffered:size=4"])
def test_diloco_pretrains_it_under_every_protocol(protocol):
    """2.1 is well below what the pairs of letters alone give."""
    x = load(GPT_ON_TEN.corpus)[0].x
    pairs = np.bincount((256 * x[:, :-1].astype(int) + x[:, 1:]).ravel(), minlength=256**2).reshape(256, -1)
    given = np.nonzero(pairs)
    assert -np.average(np.log(pairs[given] / pairs.sum(axis=1)[given[0]]), weights=pairs[given]) > 2.2
    scenario = GPT_ON_TEN.replace(protocol=protocol, target_loss=2.1, max_rounds=60)
    assert run(scenario, "all").status == "reached"
