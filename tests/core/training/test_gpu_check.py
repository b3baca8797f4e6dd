"""`make gpu-check`, rehearsed on the CPU."""

import gpu_check
import pytest
import torch

from powertrip_lib.core.training import local_training, site_by_site, stacked_layers, stacked_sites
from powertrip_lib.core.training.stacking_trial import Trial

MODEL = "With BatchNorm and dropout"


@pytest.mark.slow
def test_a_rehearsal_does_every_step_and_writes_the_benchmark(tmp_path):
    out = tmp_path / "report.md"
    assert gpu_check.main(["--device=cpu", "--only=BatchNorm", f"--out={out}"]) == 0
    report = out.read_text()
    assert (report.startswith("# A rehearsal"), report.count("- passed"), "ours / plain loop" in report) == (
        True,
        6,
        True,
    )


@pytest.fixture
def failures(tmp_path, monkeypatch):
    """The checks of one model that fail the command."""
    monkeypatch.setattr(gpu_check, "in_a_kernel", lambda _: "not run")
    monkeypatch.setattr(gpu_check, "BUDGET_S", 0)

    def run(model=MODEL):
        code = gpu_check.main(["--device=cpu", f"--only={model}", f"--out={tmp_path / 'report.md'}"])
        lines = (tmp_path / "report.md").read_text().splitlines()
        failed = [line.partition("(small), ")[2].partition(" (")[0] for line in lines if line.startswith("- FAILED")]
        assert code == bool(failed)
        return failed

    return run


@pytest.fixture
def blind_trial(monkeypatch):
    monkeypatch.setattr(Trial, "agrees", lambda *_: True)


@pytest.mark.parametrize("model", [*gpu_check.HARD_ON_A_GPU, gpu_check.CANNOT_BE_STACKED])
def test_nothing_fails_while_nothing_is_broken(failures, model):
    assert failures(model) == []


def test_stacking_that_raises_fails(failures, monkeypatch):
    monkeypatch.setattr(stacked_sites, "each_site", None)
    assert failures() == ["stacked: agrees with one site at a time", "stacked: repeats"]


def test_a_wrong_stacked_layer_fails(failures, monkeypatch, blind_trial):
    monkeypatch.setitem(stacked_layers._LAYERS, torch.nn.functional.linear, lambda x, w, b: 1.1 * x @ w.T + b)
    assert failures() == ["stacked: agrees with one site at a time"]


def test_sites_that_share_a_generator_fail(failures, monkeypatch, blind_trial):
    monkeypatch.setattr(stacked_sites, "seed_torch", lambda *given: site_by_site.seed_torch(*given[:3]))
    assert failures() == ["stacked: agrees with one site at a time"]


@pytest.mark.parametrize(("train", "way"), [("train_site", "one site at a time"), ("train_sites", "stacked")])
def test_a_last_bit_that_does_not_repeat_fails(failures, monkeypatch, train, way):
    real, calls = getattr(local_training, train), []

    def unsteady(*given):
        calls.append(trained := real(*given))
        trained.states["0.bias"].add_(1e-7 * len(calls))
        return trained

    monkeypatch.setattr(local_training, train, unsteady)
    assert failures() == [f"{way}: repeats"]


def test_a_device_that_computes_otherwise_fails(monkeypatch):
    real = gpu_check.update
    monkeypatch.setattr(
        gpu_check, "update", lambda *at, **how: real(*at[:2], "cpu", at[3], **how) * (1.05 if at[2] == "cuda" else 1)
    )
    title, check = next(gpu_check.checks([(MODEL, "small")], "cuda"))
    assert title.endswith("agrees with the CPU")
    with pytest.raises(ValueError, match=r"off by 5\.0e-02"):
        check()


@pytest.mark.slow
def test_a_kernel_in_which_nothing_is_learnt_fails(monkeypatch):
    monkeypatch.setattr(gpu_check, "CELL", gpu_check.CELL.replace("max_rounds=5", "max_rounds=2, learning_rate=1e-30"))
    with pytest.raises(Exception, match="the loss did not fall"):
        gpu_check.in_a_kernel("cpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a computer without a CUDA GPU")
def test_without_a_gpu_it_says_so(capsys):
    with pytest.raises(SystemExit, match="2"):
        gpu_check.main([])
    assert "no CUDA GPU" in capsys.readouterr().err
