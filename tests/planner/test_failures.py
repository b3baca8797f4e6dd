"""The failure model against a simulation, closed forms and published runs; and what the token law charges."""

import numpy as np
import pytest

from powertrip_lib import InputError, plan
from powertrip_lib.planner.failures import Failures
from powertrip_lib.planner.token_costs import extra_loss, overlap_loss
from powertrip_lib.planner.training_job import Job

YEAR_S = 365 * 86_400


@pytest.fixture
def table(tmp_path):
    def write(*gpus):
        rows = (f"s{n},1,{count},0,1e6,2" for n, count in enumerate(gpus))
        (tmp_path / "sites.csv").write_text("\n".join(["site,power,gpus,distance_km,bandwidth_gbps,gpu_price", *rows]))
        return tmp_path / "sites.csv"

    return write


@pytest.mark.parametrize("every_s", [100, 1500])
def test_the_expected_losses_are_those_of_failures_drawn_one_by_one(every_s):
    lives_s = np.random.default_rng(0).exponential(2000, 200_000)
    saved = lives_s // (every_s + 30)  # the stretches of work that reach their checkpoint
    in_a_cut_checkpoint_s = np.maximum(lives_s % (every_s + 30) - every_s, 0)
    whole_s = (lives_s + 400).sum()
    losses = Failures(2e6, restart_s=400, checkpoint_s=30, every_s=every_s).losses(gpus=1000)
    assert losses.goodput == pytest.approx(saved.sum() * every_s / whole_s, rel=0.005)
    assert losses.stalled == pytest.approx((400 + 30 * saved + in_a_cut_checkpoint_s).sum() / whole_s, rel=0.02)


@pytest.mark.parametrize("gpus", [8, 16_384, 500_000])
def test_no_interval_between_checkpoints_is_better_than_the_default(gpus):
    best = max(Failures(every_s=every_s).losses(gpus).goodput for every_s in np.geomspace(1, 1e6, 400))
    assert Failures().losses(gpus).goodput == pytest.approx(best, rel=1e-4)


def test_llama_3_had_about_the_default_useful_time():
    """Over 90% on 16,384 GPUs, with 419 failures in 54 days (arXiv 2407.21783). The rate is from another cluster."""
    assert Failures().losses(16_384).goodput == pytest.approx(0.9, abs=0.01)
    assert 54 * 86_400 / (Failures().gpu_mtbf_s / 16_384) == pytest.approx(419, rel=0.11)


def test_decoupled_dilocos_table():
    """Table 1 of arXiv 2604.21428. Its restart is "tens of seconds"; 23 s was fitted to these very cells."""
    published = [
        [88, 80, 69, 58, 40],
        [94, 88, 80, 70, 54],
        [96, 93, 89, 82, 73],
        [98, 96, 94, 88, 80],
        [99, 98, 96, 93, 86],
    ]
    exposed = 150_000 * 2 ** np.arange(5) / 2 ** np.arange(5)[:, np.newaxis]
    errors = abs(100 * Failures(YEAR_S, restart_s=23, checkpoint_s=0).losses(exposed).goodput - published)
    assert (errors.mean(), errors.max()) == pytest.approx((1.7, 4.7), abs=0.1)


def test_a_failure_stalls_every_site_or_its_own_as_the_protocol_says(table):
    job = {"preset": "405b", "use": "all", "local_steps": 50, "batch_tokens": "32M", "merge_rate": 1e18}
    stops = {"gpu_mtbf": "1y", "restart_time": "1000s", "checkpoint_time": "0s"}
    sound = plan(path := table(10_000, 10_000, 10_000), **job, gpu_mtbf="none")
    assert sound.goodput == 1
    for protocol, gpus in (("synchronous", 30_000), ("deadline", 10_000)):
        best, slower = plan(path, **job, **stops, protocol=protocol), 1 + 1000 * gpus / YEAR_S
        assert (best.goodput, best.totals["time_s"]) == pytest.approx(
            (1 / slower, slower * sound.totals["time_s"]), rel=1e-3
        )
        assert best.totals["energy_kwh"] / sound.totals["energy_kwh"] == pytest.approx(
            1 + (slower - 1) * 0.15 / 0.76, rel=1e-3
        )
        assert "failures, half to double" in set(best.uncertainty.input)
    with pytest.raises(InputError, match="a deadline needs a star"):
        plan(path, **job, protocol="deadline", sync="ring")


def test_late_and_shrunken_updates_cost_tokens_and_exact_tokens_cost_none(table):
    job = {"preset": "7b", "use": "all", "local_steps": 1, "batch_tokens": "2M"}

    def tokens(*gpus, **changes):
        return plan(table(*gpus), **job, **changes).timing["tokens"]

    plain = tokens(512, 512)
    assert tokens(512, 512, overlap=True) / plain == pytest.approx(1.004 ** (2 / 0.0953))
    assert tokens(512, 512, precision="int4") / plain == pytest.approx(1.0009 ** (2 / 0.0953))
    assert tokens(512, 512, compression="top_k", top_k_share=0.0078) / plain == pytest.approx(1.011 ** (2 / 0.0953))
    assert tokens(1024, overlap=True) == pytest.approx(plain)
    assert tokens(512, 512, overlap=True, tokens="3T") == pytest.approx(3e12)
    assert "0.10% of an update kept" in " ".join(
        plan(table(512, 512), **job, compression="top_k", top_k_share=0.001).warnings
    )


def test_the_fits_against_streaming_dilocos_and_eager_updates_tables():
    """Mean excess losses from 35M to 1B. The first are over data-parallel training, and were not fitted to."""
    sizes = np.array([35, 100, 200, 300, 500, 1000]) * 1e6
    for replicas, steps, published in ((2, 30, 0.0025), (2, 100, 0.0093), (4, 30, 0.0151), (4, 100, 0.0265)):
        assert extra_loss(sizes, replicas, steps).mean() == pytest.approx(published, abs=0.005)
    eager, plain = np.array([[3.62, 3.27, 3.03, 2.86, 2.71, 2.50], [3.54, 3.21, 2.98, 2.81, 2.68, 2.49]])
    assert list(map(overlap_loss, sizes)) == pytest.approx(eager / plain - 1, abs=0.008)


def test_the_usual_budget_rises_with_the_size_and_never_jumps():
    sizes = np.geomspace(1e7, 3e12, 300)
    steps = np.diff(np.log([Job(parameters=size).length for size in sizes])) / np.diff(np.log(sizes))
    assert 0.25 < steps.min() <= steps.max() < 1.25
    assert [Job(preset=name).length for name in ("1b", "7b", "70b", "405b")] == [1e11, 1e12, 2e12, 15e12]
