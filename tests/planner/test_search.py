"""The searches against brute force, which is worked out here in plain Python."""

import math
from itertools import combinations

import numpy as np
import pytest

from powertrip_lib import InputError, plan
from powertrip_lib.planner.fastest_set import fastest
from powertrip_lib.planner.pareto_sets import Candidates, choose

SEEDS = range(25)
CRITICAL_BATCH = 2048 * 0.0471 * 1e12**0.462
CLOCKS = [{"sync": sync, "overlap": overlap} for sync in ("star", "ring") for overlap in (False, True)]


def draw(tmp_path, seed, count=7):
    """Sites with few distinct values so that ties are common."""
    rng = np.random.default_rng(seed)
    sites = [
        {
            "site": f"s{number}",
            "power": float(rng.choice([0.125, 0.25, 0.5, 0.75, 1])),
            "km": float(rng.choice([100, 3000, 15000])),
            "gbps": float(rng.choice([1, 2.5, 10, 40])),
            "gpus": int(rng.choice([64, 256, 1024])),
            "usd": float(rng.uniform(1, 4)),
            "carbon": float(rng.uniform(20, 600)),
            "gpu": "A100" if seed % 3 == 0 and number % 2 else "H100",
        }
        for number in range(count)
    ]
    return sites, tmp_path / "sites.csv"


def write(path, sites, header, keys):
    path.write_text("\n".join([header, *(",".join(str(site[key]) for key in keys.split()) for site in sites)]))
    return path


def subsets(sites):
    return [group for k in range(1, len(sites) + 1) for group in combinations(sites, k)]


def chosen(best, sites):
    return [site for site in sites if site["site"] in best.sites]


def paper_round_s(group, work, compute_s):
    delays = [site["km"] * 1e3 / 2e8 + 12 / site["gbps"] for site in group]
    if work == "pooled":
        return compute_s / sum(site["power"] for site in group) + max(delays)
    return max(compute_s / site["power"] + delay for site, delay in zip(group, delays, strict=True))


def losses(gpus, mtbf_h):
    """The shares of the time that are kept and that are stalled, by Daly's closed forms."""
    between, saving, restart = mtbf_h * 3600 / gpus, 10, 600
    work = math.sqrt(2 * saving * between) * (1 + math.sqrt(saving / 2 / between) / 3 + saving / 18 / between) - saving
    failures = math.expm1((work + saving) / between)
    takes = (between + restart) * failures
    return work / takes, (restart * failures + saving) / takes


def real(group, work, sync="star", overlap=False, steps=100, batch=2e6, link_gbps=20, critical=4, mtbf_h=46_000):
    """Time, dollars and carbon of a 1B model (2 GB) on 1T tokens."""
    k, active = len(group), [site["power"] * site["gpus"] for site in group]
    tflops = [312 if site.get("gpu") == "A100" else 989 for site in group]
    speeds = [gpus * each * 1e12 * 0.4 for gpus, each in zip(active, tflops, strict=True)]
    if work == "pooled":  # the slowest GPUs get the fewest tokens, and those must be 512
        used = [min(batch * min(tflops) * 0.4e12 / sum(speeds) / 512, 1)] * k
        compute = [6e9 * steps * batch / (sum(speeds) * used[0])] * k
    else:
        used = [min(batch / 512 / gpus, 1) for gpus in active]
        compute = [6e9 * steps * batch / (speed * share) for speed, share in zip(speeds, used, strict=True)]
    in_use = [gpus * share for gpus, share in zip(active, used, strict=True)]
    kept, stalled = zip(*(losses(sum(in_use) if work == "pooled" else own, mtbf_h) for own in in_use), strict=True)
    compute = [seconds / share for seconds, share in zip(compute, kept, strict=True)]
    working = [seconds * (1 - share) for seconds, share in zip(compute, stalled, strict=True)]
    senders, delays = max(sum(not site.get("host") for site in group), 1), []
    for site, gpus in zip(group, active, strict=True):
        if sync == "ring":
            wire = 2 * (k - 1) * (site["km"] / 2e5 + 16 / k / (0.8 * site["gbps"]))
        else:
            wire = 2 * (site["km"] / 2e5 + 16 / (0.8 * min(site["gbps"], link_gbps / senders))) * (not site.get("host"))
        delays.append((wire + 1e9 / 22e6 / gpus) * (k > 1))
    delays = [max(delays)] * k if sync == "ring" else delays
    round_s = max(map(max if overlap else sum, zip(compute, delays, strict=True)))
    replicas = k if work == "pooled" else min(k, 2)
    loss = 0.00357 * math.log2(replicas) ** 1.43 * (steps / 30) ** 0.36 * (steps > 1) + 0.0068 * (overlap and k > 1)
    rounds = 1e12 * (1 + batch / CRITICAL_BATCH) * (1 + loss) ** (2 / 0.0953) / (steps * batch)
    rounds *= 1 if work == "pooled" else (1 + critical / k) / (1 + critical)
    watts = [(400 if site.get("gpu") == "A100" else 700) * 1.8 * 1.1 for site in group]
    usd = kg = 0
    for site, gpus, share, busy, each_w in zip(group, active, used, working, watts, strict=True):
        usd += gpus * share * site["usd"] * round_s / 3600
        kg += gpus * share * each_w / 1e3 * (0.76 * busy + 0.15 * (round_s - busy)) / 3600 * site["carbon"] / 1e3
    return rounds * round_s, rounds * usd, rounds * kg


def real_plan(path, sites, work, **options):
    header = "site,power,distance_km,bandwidth_gbps,gpus,gpu_usd_per_hour,carbon_g_per_kwh,gpu"
    write(path, sites, header, "site power km gbps gpus usd carbon gpu")
    return plan(path, **REAL | options, work=work)


REAL = {"parameters": "1B", "local_steps": 100, "batch_tokens": 2e6, "token_budget": 1e12, "critical_sites": 4}
REAL["aggregator_bandwidth"] = "20 Gbit/s"


@pytest.mark.parametrize("work", ["per_site", "pooled"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_papers_model_is_solved_exactly(tmp_path, seed, work):
    sites, path = draw(tmp_path, seed)
    critical, compute_s = [0, 1, 5, 20, 200][seed % 5], [2, 8, 160][seed % 3]
    write(path, sites, "site,power,distance_km,bandwidth_gbps", "site power km gbps")
    best = plan(path, update_size="1.5GB", compute_time=compute_s, critical_sites=critical, work=work)

    def score(group):
        return paper_round_s(group, work, compute_s) * (1 + (critical if work == "per_site" else 0) / len(group))

    assert score(chosen(best, sites)) == pytest.approx(min(map(score, subsets(sites))))
    assert best.round_s == pytest.approx(paper_round_s(chosen(best, sites), work, compute_s))
    assert best.found.gap == 0
    assert best.comparison.time_s.min() == pytest.approx(best.totals["time_s"])


@pytest.mark.parametrize("work", ["per_site", "pooled"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_real_job_is_solved_exactly(tmp_path, seed, work):
    sites, path = draw(tmp_path, seed)
    clock = CLOCKS[seed % 4]
    best = real_plan(path, sites, work, **clock)
    time_s, usd, kg = real(chosen(best, sites), work, **clock)
    least_s = min(real(group, work, **clock)[0] for group in subsets(sites))
    assert (time_s, best.found.gap) == (pytest.approx(least_s), 0)
    assert [best.totals[name] for name in ("time_s", "cost_usd", "carbon_kg")] == pytest.approx([time_s, usd, kg])
    for row in best.per_site[~best.per_site.selected].itertuples():
        joined = [*chosen(best, sites), sites[row.Index]]
        assert row.longer_by == pytest.approx(real(joined, work, **clock)[0] / time_s - 1, abs=1e-9)
    alone = fastest(best.problem)  # without trying every set. Its bound is loose only for a ring of per_site work
    assert best.problem.job_s(alone.sites) <= least_s * (1 + alone.gap + 1e-9)
    mixed = work == "pooled" and seed % 3 == 0  # and for the failures of several kinds of GPU
    assert alone.gap == 0 or (work, clock) == ("per_site", CLOCKS[2]) or (mixed and alone.gap < 0.02)


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_batch_and_steps_are_chosen_with_the_sites(tmp_path, seed):
    sites, path = draw(tmp_path, seed, count=5)
    clock = CLOCKS[seed % 4]
    best = real_plan(path, sites, "pooled", **clock, local_steps=None, batch_tokens=None)
    pace = {"steps": best.timing["local_steps"], "batch": best.timing["batch_tokens"]}
    assert real(chosen(best, sites), "pooled", **clock, **pace)[0] == pytest.approx(best.totals["time_s"], rel=1e-4)
    least_s = min(
        real(group, "pooled", **clock, steps=steps, batch=batch)[0]
        for group in subsets(sites)
        for steps in (1, 2, 5, 10, 20, 30, 50, 100, 200, 300, 500)
        for batch in np.geomspace(1e4, CRITICAL_BATCH, 15).tolist()
    )
    assert 0.8 * least_s < best.totals["time_s"] <= least_s * (1 + 1e-9)
    assert best.problem.job_s(fastest(best.problem).sites) == pytest.approx(best.totals["time_s"])


@pytest.mark.parametrize("seed", SEEDS[:16])
def test_the_papers_job_is_solved_under_every_clock(tmp_path, seed):
    sites, path = draw(tmp_path, seed)
    write(path, sites, "site,power,distance_km,bandwidth_gbps", "site power km gbps")
    clock, work = CLOCKS[seed % 4], ("per_site", "pooled")[seed // 4 % 2]
    best = plan(path, update_size="1.5GB", compute_time=16, critical_sites=5, work=work, **clock)

    def score(group):
        k, ring = len(group), clock["sync"] == "ring"
        powers = [sum(site["power"] for site in group) if work == "pooled" else one["power"] for one in group]
        delays = [site["km"] / 2e5 + 12 / site["gbps"] / (k if ring else 1) for site in group]
        delays = [2 * (k - 1) * max(delays)] * k if ring else delays
        times = zip((16 / power for power in powers), delays, strict=True)
        return max(map(max if clock["overlap"] else sum, times)) * (1 + 5 / k * (work == "per_site"))

    assert best.totals["time_s"] == pytest.approx(score(chosen(best, sites)))
    assert best.totals["time_s"] == pytest.approx(min(map(score, subsets(sites))))


def test_passing_over_stretches_of_a_large_table_loses_nothing(tmp_path):
    """With equal GPUs and no shared link, the best set is the k best links, for some k."""
    rates = np.random.default_rng(0).uniform(1, 40, 600).round(3)
    sites = [{"site": f"s{n}", "power": 1, "km": 0, "gbps": rate} for n, rate in enumerate(rates)]
    path = write(tmp_path / "sites.csv", sites, "site,power,distance_km,bandwidth_gbps", "site power km gbps")
    best = plan(path, update_size="1.5GB", compute_time=1000, work="pooled")
    assert best.round_s == pytest.approx((1000 / np.arange(1, 601) + 12 / np.sort(rates)[::-1]).min())


@pytest.mark.parametrize("work", ["per_site", "pooled"])
@pytest.mark.parametrize("seed", SEEDS[:12])
def test_a_site_that_hosts_the_aggregator_does_not_use_its_link(tmp_path, seed, work):
    sites, path = draw(tmp_path, seed)
    sites[0] |= {"host": True, "km": 0, "gbps": 40}
    for site in sites:
        site |= {"lat": 0, "lon": math.degrees(site["km"] / 6371)}
    write(path, sites, "site,power,lat,lon,bandwidth_gbps,gpus,gpu", "site power lat lon gbps gpus gpu")
    best = plan(path, **REAL, work=work)
    assert best.problem.job_s(fastest(best.problem).sites) == pytest.approx(best.totals["time_s"])
    assert best.totals["time_s"] == pytest.approx(min(real(group, work)[0] for group in subsets(sites)))


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_a_search_that_is_cut_short_states_a_true_gap(tmp_path, seed):
    sites, path = draw(tmp_path, seed, count=40)
    best = real_plan(path, sites, "pooled", batch_tokens=2e7)
    early = fastest(best.problem, effort=6500)
    assert early.gap > 0
    assert len(best.sites) > 1
    assert 1 - 1e-9 <= best.problem.job_s(early.sites) / best.totals["time_s"] <= 1 + early.gap + 1e-9


@pytest.mark.parametrize(("seed", "gpu_mtbf"), [(0, "none"), (1, None)])
def test_the_effort_is_enough_to_prove_a_real_job_on_3000_sites(tmp_path, seed, gpu_mtbf):
    sites, path = draw(tmp_path, seed, count=3000)
    found = fastest(real_plan(path, sites, "pooled", batch_tokens=None, local_steps=None, gpu_mtbf=gpu_mtbf).problem)
    assert found.gap == 0
    assert len(found.sites) > 1


@pytest.mark.slow
@pytest.mark.parametrize("work", ["per_site", "pooled"])
@pytest.mark.parametrize("seed", SEEDS[:10])
def test_budgets_and_frontiers_match_brute_force(tmp_path, seed, work):
    sites, path = draw(tmp_path, seed)
    outcomes = [real(group, work) for group in subsets(sites)]
    _, usd, kg = sorted(outcomes, key=lambda outcome: outcome[2])[4]
    best = real_plan(path, sites, work, max_usd=usd * 1.001, max_carbon_kg=kg * 1.001)
    fastest_s = min(time_s for time_s, a, b in outcomes if a <= usd * 1.001 and b <= kg * 1.001)
    assert best.totals["time_s"] == pytest.approx(fastest_s)

    trade_offs = real_plan(path, sites, work).trade_offs
    for measure, at in (("cost_usd", 1), ("carbon_kg", 2)):
        near = [one[at] for one in outcomes if one[0] <= 1.05 * min(outcomes)[0]]
        row = trade_offs.query(f"measure == '{measure}' and within == 0.05")
        assert row[measure].item() == pytest.approx(min(near))

    found = best.frontier[best.frontier.measure == "cost_usd"]
    for time_s, usd, _ in outcomes:  # every set is matched or beaten by a point, and no point is beaten
        assert ((found.time_s <= time_s * (1 + 1e-8)) & (found.cost_usd <= usd * (1 + 1e-8))).any()
        assert not ((found.time_s > time_s * (1 + 1e-8)) & (found.cost_usd > usd * (1 + 1e-8))).any()


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_the_heuristic_keeps_the_budget_and_comes_near(tmp_path, seed):
    sites, path = draw(tmp_path, seed, count=11)
    carbon = real_plan(path, sites, "pooled").frontier.query("measure == 'carbon_kg'").carbon_kg
    exact = real_plan(path, sites, "pooled", max_carbon_kg=(carbon.min() + carbon.max()) / 2)
    rough = choose(exact.problem, exact_sites=0)
    found = exact.problem.outcome(rough.sites)
    assert found["time_s"] <= (1 + rough.gap + 1e-9) * exact.totals["time_s"]
    assert found["carbon_kg"] <= exact.problem.job.max_carbon_kg
    assert found["time_s"] <= 1.1 * exact.totals["time_s"]
    likely = Candidates(exact.problem, [exact.found.sites], exact_sites=0).frontier()
    assert likely.carbon_kg.min() == pytest.approx(carbon.min())


def test_a_budget_that_cannot_be_met_says_what_can(tmp_path):
    sites, path = draw(tmp_path, 0)
    with pytest.raises(InputError, match="can be met from about: max_usd") as refusal:
        real_plan(path, sites, "pooled", max_usd=1)
    least = float(str(refusal.value).split()[-1].rstrip(".").replace(",", ""))
    assert least == pytest.approx(min(real(group, "pooled")[1] for group in subsets(sites)), rel=0.002)
    assert real_plan(path, sites, "pooled", max_usd=least).totals["cost_usd"] <= least
