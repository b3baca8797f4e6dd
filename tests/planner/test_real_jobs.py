"""Jobs that an engineer would try on real fleets: each gets a plan that can run, or the limit that it meets."""

import json
import logging
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from powertrip_lib import InputError, plan, published_runs
from powertrip_lib.cli import application
from powertrip_lib.planner.sites_template import EXAMPLE
from powertrip_lib.planner.token_costs import extra_loss

HEADER = "site,power,gpus,gpu,distance_km,bandwidth_gbps,gpu_usd_per_hour\n"
FLEET = HEADER + "a,1,100000,B200,0,400,4\nb,1,20000,B200,500,400,6\nc,1,10000,B200,2000,400,9\n"
PAIR = HEADER + "a,1,512,H100,0,10,2\nb,1,512,H100,0,10,2\n"
PAPER = {"update_size": "1 GB", "compute_time": "8 s", "critical_sites": 2}
PAPERS_LINKS = {"broadcast": False, "link_efficiency": 1, "merge_rate": 1e18}


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "sites.csv").write_text(text, encoding="utf-8")
        return tmp_path / "sites.csv"

    return write


def command(*words):
    return CliRunner().invoke(application(), ["plan", *map(str, words)], catch_exceptions=False).stdout


def test_130_000_gpus_get_a_batch_that_feeds_them_and_pay_for_it(table):
    best = plan(table(FLEET), parameters="70B", token_budget="15T", use="all")
    assert best.timing["tokens_per_gpu_step"] >= 512
    assert best.timing["gpus"] == 130_000
    assert best.totals["time_s"] > 15 * 3600 * (1 + 130_000 * 512 / 118e6)
    assert "extrapolated" in best.warnings[0]


def test_a_batch_that_feeds_only_some_gpus_leaves_the_rest_idle_and_says_so(table):
    best = plan(table(FLEET), parameters="70B", token_budget="15T", batch_tokens=4_096_000)
    assert (best.sites, best.per_site.active_gpus[0]) == (["a"], 8000)
    assert best.timing["tokens_per_gpu_step"] == pytest.approx(512)
    assert best.totals["gpu_usd"] == pytest.approx(8000 * 4 * best.totals["time_s"] / 3600)
    assert best.warnings[0].startswith("Only 8,000 of these sites' 100,000 GPUs")
    assert set(best.per_site.reason) == {"", "the batch cannot feed more GPUs"}
    assert best.advice.eased[0] == "pace"


def test_the_flags_and_the_json_of_a_real_job(table):
    flags = "--parameters 7B --local-steps 100 --batch-tokens 4M --sync ring --use a,B --precision int8 --json"
    flags += " --gpu-mtbf none"
    answer = json.loads(command(table(PAIR), *flags.split()))
    compute_s, sync_s = 6 * 7e9 * 4e8 / (1024 * 989e12 * 0.4), 56 / 8 + 7e9 / 22e6 / 512
    expected = {"compute_s": compute_s, "sync_s": sync_s, "busy_share": compute_s / (compute_s + sync_s)}
    expected |= {"local_steps": 100, "batch_tokens": 4e6, "tokens_per_gpu_step": 4e6 / 1024}
    assert {name: answer[name] for name in expected} == pytest.approx(expected)
    assert (answer["gap"], answer["proven"], type(answer["warnings"])) == (None, False, list)
    assert answer["time_range_s"][0] < answer["time_s"] < answer["time_range_s"][1]
    overlapped = json.loads(command(table(PAIR), *flags.split(), "--overlap"))
    assert (overlapped["round_s"], overlapped["busy_share"]) == pytest.approx((compute_s, 1))
    assert overlapped["sync_s"] == pytest.approx(sync_s)


def test_a_ring_of_the_papers_job_and_its_egress(table):
    rows = "".join(f"{name},1,0,{gbps},0.1\n" for name, gbps in zip("abcd", (8, 8, 8, 2), strict=True))
    best = plan(
        table("site,power,distance_km,bandwidth_gbps,egress_usd_per_gb\n" + rows), **PAPER, sync="ring", use="all"
    )
    assert best.timing == pytest.approx({"compute_s": 8, "sync_s": 6, "busy_share": 8 / 14})
    assert best.totals["egress_usd"] / best.totals["rounds"] == pytest.approx(4 * 1.5 * 0.1)


def test_each_of_batch_steps_and_replicas_costs_tokens(table):
    def tokens(**changes):
        job = {"preset": "7b", "local_steps": 30, "batch_tokens": "2M", "use": "a,b"} | changes
        return plan(table(PAIR + "c,1,512,H100,0,10,2\n"), **job).timing["tokens"]

    assert tokens(local_steps=1) == pytest.approx(1e12 * (1 + 2e6 / (2048 * 0.0471 * 1e12**0.462)))
    assert tokens(local_steps=1) < tokens() < min(tokens(batch_tokens="8M"), tokens(local_steps=300), tokens(use="all"))


def test_a_longer_round_is_not_free(table):
    times_s = [
        plan(table(PAIR), preset="7b", tokens_per_round=size, use="all").totals["time_s"] for size in (4e9, 1e11)
    ]
    assert times_s[1] > 1.2 * times_s[0]
    said = " ".join(plan(table(PAIR), preset="7b", local_steps=200_000, batch_tokens="4M", use="all").warnings)
    assert "200,000 local steps" in said
    assert "synchronise only" in said


@pytest.mark.parametrize(
    ("parameters", "replicas", "one", "many"),
    [(35e6, 8, 3.482, 3.621), (550e6, 4, 2.645, 2.673), (10e9, 4, 2.086, 2.096)],
)
def test_the_fit_follows_the_published_losses(parameters, replicas, one, many):
    """Charles et al., arXiv 2503.09799. The 10B model was not fitted to."""
    assert extra_loss(parameters, replicas, 30) == pytest.approx(many / one - 1, rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokens_per_round": "1T"}, "would synchronise once"),
        ({"local_steps": 10**6, "batch_tokens": "4M"}, "would synchronise once"),
        ({"local_steps": 10**9}, "would synchronise once"),
        ({"local_steps": 10, "batch_tokens": "4M", "tokens_per_round": "1B"}, "is not 10 local_steps of 4M"),
        ({"batch_tokens": 100}, r"112 GB, which at a takes 2 GPUs.* a GPU needs 512 .* batch_tokens of 1024 or more"),
        ({"batch_tokens": 1024, "use": "all"}, "too small for these sites.* batch_tokens of 2049 or more"),
        ({"parameters": "3T"}, "48,000 GB, which at a takes 600 GPUs. It has power for 512"),
        ({"use": "a,bb"}, "Unknown site 'bb'. Did you mean 'b'"),
        ({"use": " , "}, "give all, or the names"),
        ({"use": ""}, "give all, or the names"),
        ({"use": "off"}, "off cannot take part. It has no power"),
        ({"use": "all", "max_usd": 10}, "over the budget. They need about: max_usd"),
        ({"sync": "rign"}, "Did you mean 'ring'"),
        ({"local_steps": 0}, "local_steps"),
    ],
)
def test_an_impossible_job_is_refused_with_its_limit(table, options, message):
    with pytest.raises(InputError, match=message):
        plan(table(PAIR + "off,0,512,H100,0,10,2\n"), **{"preset": "7b"} | options)


def test_use_takes_names_as_they_are_written(table):
    path = table(PAIR + '"Paris, FR",1,512,H100,0,10,2\noff,0,512,H100,0,10,2\n')
    for use in ('a, "Paris, FR"', ["Paris, FR", "a"]):
        assert plan(path, **PAPER, use=use).sites == ["a", "Paris, FR"]
    assert plan(path, **PAPER, use="Paris, FR").per_site.reason.tolist() == ["not named", "not named", "", "no power"]
    assert plan(path, **PAPER, use="all").warnings[0].endswith("cannot hold the model: off.")


def test_a_preset_is_only_a_name_for_a_size(table):
    assert plan(table(FLEET), parameters="405B").totals == plan(table(FLEET), preset="405b").totals


@pytest.mark.parametrize("batch", ["16M", None])
def test_llama_takes_about_its_published_gpu_hours(table, batch):
    best = plan(table(HEADER + "meta,1,16384,H100,0,400,2"), preset="405b", batch_tokens=batch)
    assert best.timing["gpu_hours"] == pytest.approx(30.84e6, rel=0.12)


def test_each_piece_of_advice_is_what_planning_again_gives(table):
    job = {"preset": "70b", "aggregator_bandwidth": "40 Gbit/s"}
    best = plan(EXAMPLE, **job)
    rows = [line.split(",") for line in EXAMPLE.read_text(encoding="utf-8").splitlines()[1:]]
    wider = [[*row[:7], str(2 * int(row[7])), *row[8:]] if row[0] == best.limit.site else row for row in rows]
    plans = {
        "the aggregator's link": plan(EXAMPLE, **job | {"aggregator_bandwidth": "80 Gbit/s"}),
        "bandwidth": plan(table("\n".join(map(",".join, wider))), **job),
        "sync": plan(EXAMPLE, **job, sync="ring"),
        "overlap": plan(EXAMPLE, **job, overlap=True),
        "precision": plan(EXAMPLE, **job, precision="int8"),
    }
    saves_s = best.advice.set_index("eased").saves_s
    for eased, other in plans.items():
        assert saves_s[eased] == pytest.approx(best.totals["time_s"] - other.totals["time_s"], abs=1e-6)
    assert best.limit.double_aggregator_link_saves_s * best.totals["rounds"] == pytest.approx(
        saves_s.iloc[saves_s.index.get_loc("the aggregator's link")]
    )


def test_the_report_says_what_the_last_hours_cost(table):
    path = table(HEADER + "big,1,8000,H100,0,1e7,2\ndear,1,300,H100,0,1e7,50\n")
    best, slower = plan(path, preset="70b", merge_rate="1000T"), plan(path, preset="70b", use="big")
    saved = best.totals["cost_usd"] - slower.totals["cost_usd"]
    said = re.search(r"The cheapest within 5% saves ([\d,]+) USD .* and ends [\d.]+ h later", repr(best))
    assert best.sites == ["big", "dear"]
    assert float(said[1].replace(",", "")) == pytest.approx(saved, rel=0.005)


def test_a_smaller_batch_on_a_vast_site_saves_money_and_meets_a_budget(table):
    path = table(HEADER + "vast,1,80000,B200,0,400,4\nsmall,1,100,B200,0,1,4\n")
    free = plan(path, preset="70b")
    near = free.trade_offs.set_index("choice").loc["cheapest within 25%"]
    assert (free.timing["local_steps"], near.sites) == (1, ["vast"])
    assert near.cost_usd < 0.9 * free.totals["cost_usd"]
    assert near.cost_usd == pytest.approx(plan(path, preset="70b", batch_tokens=near.batch_tokens).totals["cost_usd"])
    for use in (None, "vast"):
        best = plan(path, preset="70b", max_usd=0.8 * free.totals["cost_usd"], use=use)
        assert (best.sites, json.loads(best.to_json())["proven"]) == (["vast"], False)
        assert best.totals["cost_usd"] <= 0.8 * free.totals["cost_usd"]
        assert best.totals["time_s"] < 2 * free.totals["time_s"]
        assert best.warnings[0].endswith("a larger batch would be over the budget.")
        assert best.advice.set_index("eased").saves_s["budget"] > 0


def test_the_range_of_the_time_by_hand(table):
    ends = plan(table(HEADER + "a,1,8,H100,0,8,1"), **PAPER, **PAPERS_LINKS).uncertainty
    assert ends.low_s.tolist() == pytest.approx([3 * (8 / 1.15 + 1), 27, 18, 2 * (8 / 1.15 + 1)])
    assert ends.high_s.iloc[-1] == pytest.approx(5 * (8 / 0.75 + 1 / 0.6))


@pytest.mark.parametrize(
    ("columns", "cells", "each_w"),
    [
        ("spare_mw", "300", 1980),
        ("facility_mw", "300", 1980),
        ("it_mw", "300", 1800),
        ("gpu_mw", "300", 1000),
        ("spare_gpu_mw", "300", 1000),
        ("facility_mw,host_w,network_w,pue", "300,400,100,1.25", 1875),
    ],
)
def test_megawatts_feed_what_their_header_says(table, columns, cells, each_w):
    best = plan(
        table(f"site,gpus,gpu,rtt_ms,bandwidth_gbps,{columns}\na,1000000,B200,1,400,{cells}"),
        preset="405b",
        token_budget="100T",
        gpu_mtbf="none",
    )
    assert best.problem.active[0] == 300e6 // each_w
    facility_w = 1875 if "pue" in columns else 1980
    assert best.totals["energy_kwh"] == pytest.approx(best.timing["gpu_hours"] * 0.76 * facility_w / 1e3)


def test_a_site_with_two_kinds_of_gpu_is_one_site(table):
    best = plan(
        table(HEADER + "a,1,1000,H100,0,1,3\na,,500,A100,,,1\n"),
        preset="7b",
        batch_tokens="4M",
        local_steps=10,
        gpu_mtbf="none",
    )
    assert (best.sites, best.timing["sync_s"], best.timing["gpus"]) == (["a"], 0, 1500)
    assert best.round_s == pytest.approx(6 * 7e9 * 4e7 / ((1000 * 989 + 500 * 312) * 0.4e12))
    assert best.totals["gpu_usd"] == pytest.approx(3500 * best.totals["time_s"] / 3600)
    with pytest.raises(InputError, match=r"row 3, column bandwidth_gbps.* a site has one value here"):
        plan(table(HEADER + "a,1,1000,H100,0,1,3\na,1,500,A100,0,2,1\n"), preset="7b")


def test_a_sites_watts_go_first_to_the_kind_that_does_most_with_them(table):
    path = table("site,gpu_only_kw,gpus,gpu,rtt_ms,bandwidth_gbps\na,90,100,A100,1,10\na,,100,H100,,\n")
    assert plan(path, preset="1b").per_site.active_gpus.tolist() == [100 + 50]


def test_power_comes_out_as_it_went_in(table):
    rows = plan(table(HEADER + "a,0.5,1000,H100,0,8,1\nb,0.9,100,H100,0,8,1\n"), **PAPER).per_site
    assert (rows.power.tolist(), rows.speed.tolist()) == ([0.5, 0.9], pytest.approx([0.5, 0.09]))


def test_published_runs_that_were_not_fitted_to():
    runs = published_runs()
    others = runs[~runs.fitted]
    assert (len(others), set(runs.run[runs.fitted].str[:11])) == (11, {"INTELLECT-1"})
    assert others[["sync_error", "busy_error"]].abs().median().max() <= 0.15
    assert others.sync_s.iloc[0] == pytest.approx(1.5 * 17.6 / 0.127 / 0.8 + 1.1e9 / 8 / 22e6)


@pytest.mark.slow
def test_the_page_stands_alone_and_keeps_names_as_text(table, tmp_path):
    path = table(PAIR.replace("\na,", "\n<script>a,"))
    command(path, "--preset", "7b", "--use", "<script>a", "--html", page := tmp_path / "plan.html")
    text = page.read_text(encoding="utf-8")
    assert ("<script" in text, "http" in text.split("base64")[0], str(tmp_path) in text) == (False, False, False)
    assert re.findall(r'src="(\w+):', text) == ["data", "data"]
    assert all(words in text for words in ("&lt;script&gt;a", "Assumptions", "Warnings", "arXiv 2505.13738"))
    with pytest.raises(InputError, match=r"name it like sites\.html"):
        command(path, "--preset", "7b", "--html", path)


@pytest.mark.slow
def test_a_budget_on_many_sites_shows_progress_and_states_its_gap(table, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("powertrip_lib.read"), "propagate", True)
    prices = np.random.default_rng(0).uniform(1, 4, 200)
    path = table(HEADER + "".join(f"s{n},1,{64 + n},H100,100,100,{usd}\n" for n, usd in enumerate(prices)))
    free = plan(path, preset="7b").totals
    with caplog.at_level(logging.INFO, "powertrip_lib.read"):
        best = plan(path, preset="7b", max_usd=free["cost_usd"] / 2)
        shown = repr(best)
    assert best.totals["cost_usd"] <= free["cost_usd"] / 2
    assert best.found.gap >= best.totals["time_s"] / free["time_s"] - 1 - 1e-9 > 0
    assert "best found, and not proven best" in shown
    assert all(words in caplog.text for words in ("Searching 200 sites", "Step 9 of 9"))
