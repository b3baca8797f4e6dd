import json
import math
import re
import tomllib
from functools import partial

import numpy as np
import pandas as pd
import pytest
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from powertrip_lib import InputError, Policy, Scenario, plots, run
from powertrip_lib.base.http_sessions import session
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.core.policies import POLICIES
from powertrip_lib.flower import PolicyStrategy, Timing, add_profiler, client_app, server_app
from powertrip_lib.flower.flower_processes import free_ports
from powertrip_lib.flower.site_profiler import MOST_PROBE_BYTES, Site, SiteProfiler
from powertrip_lib.flower.timed_messages import Reply

SITES = [{"name": "a", "value": 1, "n": 10}, {"name": "b", "value": 5, "n": 30}, {"name": "c", "value": 9, "n": 60}]
QUICK = Timing(report=0.01, grace=0.2, join=2)


def own_app(spoil=lambda name, number, value: value, loss=lambda name: 2.0):
    """Each site adds its own value to the model."""
    app = add_profiler(ClientApp())

    @app.train()
    def train(message, context):
        config, number = context.node_config, message.content["config"]["server-round"]
        value = spoil(config["name"], number, message.content["arrays"]["w"].numpy() + config["value"])
        content = {"arrays": ArrayRecord({"w": Array(value)}), "metrics": MetricRecord({"num-examples": config["n"]})}
        return Message(RecordDict(content), reply_to=message)

    @app.evaluate()
    def evaluate(message, context):
        config = context.node_config
        said = MetricRecord(
            {"eval_acc": config["value"] / 10, "eval_loss": loss(config["name"]), "num-examples": config["n"]}
        )
        return Message(RecordDict({"metrics": said}), reply_to=message)

    return app


def start(grid, policy="all", rounds=3, each=lambda number: None, scenario=None, timeout=5, **options):
    def evaluate(number, arrays):
        each(number)
        return MetricRecord({"accuracy": min(float(arrays["w"].numpy()[0]) / 100, 1), "loss": 1.0})

    strategy = PolicyStrategy(policy, scenario or Scenario(), **{"timing": QUICK} | options)
    initial = ArrayRecord({"w": Array(np.zeros(2, np.float32))})
    result = strategy.start(grid, initial, rounds, timeout, evaluate_fn=evaluate)
    return strategy, float(result.arrays["w"].numpy()[0])


def names(strategy):
    return ["".join(strategy.run.site_names[site] for site in past.sites) for past in strategy.run.rounds]


def kinds(strategy):
    return [(fault["round"], fault["site"], fault["kind"]) for fault in strategy.faults]


def test_a_round_reports_how_far_the_sites_agree(memory_grid, tmp_path):
    """Two updates at 60 degrees agree by a half, whatever their lengths: the noise is as large as the signal."""
    app = own_app(spoil=lambda name, number, _: np.float32({"a": [1, 0], "b": [2, 2 * 3**0.5]}[name]))
    strategy, _ = start(memory_grid(app, SITES[:2]), rounds=1, out=tmp_path)
    assert strategy.run.rounds[0].noise_scale == pytest.approx(1, rel=1e-5)
    assert json.loads((tmp_path / "federation.json").read_bytes())["rounds"][0]["agreement"] == pytest.approx(0.5, 1e-5)


def test_tempo_drops_no_site_for_the_delays_of_flower_itself(memory_grid):
    strategy, _ = start(memory_grid(own_app(), SITES), "tempo", rounds=2)
    assert (strategy._plan.protocol.name, len(names(strategy))) == ("synchronous", 2)


def test_a_federation_of_an_older_tempo_goes_on(memory_grid, tmp_path):
    start(memory_grid(own_app(), SITES), "tempo", rounds=1, out=tmp_path)
    with np.load(tmp_path / "checkpoint.npz") as stored:
        arrays = dict(stored)
    record = json.loads(arrays["progress"].tobytes())
    record["about"]["policy"], record["memory"] = "tempo:most=5,waves=0", {"best": 0.1, "stuck": 0, "waves": 1}
    del record["rounds"][0]["agreement"]
    np.savez(tmp_path / "checkpoint.npz", **arrays | {"progress": np.frombuffer(json.dumps(record).encode(), np.uint8)})
    with pytest.warns(UserWarning, match="is read as tempo:waves"):
        strategy, _ = start(memory_grid(own_app(), SITES), "tempo", rounds=2, out=tmp_path)
    assert [past.noise_scale for past in strategy.run.rounds] == pytest.approx([math.nan, 0], nan_ok=True, abs=1e-5)


def test_it_averages_by_samples_and_stops_at_the_target(memory_grid, tmp_path):
    strategy, value = start(
        memory_grid(own_app(), SITES), rounds=99, scenario=Scenario(target_accuracy=0.2), out=tmp_path
    )
    assert (value, names(strategy), strategy.run.status) == (pytest.approx(3 * 7), ["abc"] * 3, "reached")
    table = pd.read_csv(tmp_path / "rounds.csv")
    assert plots.time_to_accuracy(table).patches[0].get_width() == pytest.approx(strategy.run.time_to_accuracy_s)


def test_without_an_evaluation_of_its_own_it_asks_the_sites(memory_grid):
    strategy = PolicyStrategy("all", Scenario(target_accuracy=0.7))
    strategy.start(memory_grid(own_app(), SITES), ArrayRecord({"w": Array(np.zeros(2, np.float32))}))
    assert [(past.accuracy, past.loss) for past in strategy.run.rounds] == [(0.7, 2.0)]


def test_a_failed_evaluation_is_never_made_up(memory_grid):
    def scored(loss):
        strategy = PolicyStrategy("static:k=1", Scenario(), timing=QUICK)
        strategy.start(memory_grid(own_app(loss=loss), SITES), ArrayRecord({"w": Array(np.zeros(2, np.float32))}), 1)
        return strategy.run

    assert scored(lambda name: 1 / (name != "a")).rounds[0].accuracy == pytest.approx((15 + 54) / 90)
    assert scored(lambda name: math.nan).status == "diverged"
    with pytest.raises(InputError, match="No site evaluated round 1"):
        scored(lambda name: 1 / 0)


def test_a_good_update_clears_a_sites_strikes(memory_grid):
    app = own_app(lambda name, number, value: value * np.nan if name == "c" and number in (1, 4) else value)
    assert names(start(memory_grid(app, SITES), rounds=6)[0]) == ["ab", "ab", "abc"] * 2


@pytest.mark.parametrize("name", sorted(POLICIES.keys() - {"centralized"}))
def test_every_policy_runs_unchanged(memory_grid, name):
    strategy, value = start(
        memory_grid(own_app(), SITES), f"{name}:k=2" if "k" in POLICIES[name].model_fields else name
    )
    assert len(strategy.run.rounds) == 3 <= value <= 27


@pytest.mark.parametrize(("policy", "message"), [("centralized", "moves the sites"), ("static", "static:k=3")])
def test_what_only_a_simulator_can_do_is_refused(policy, message):
    with pytest.raises(InputError, match=message):
        PolicyStrategy(policy, Scenario())


def test_selection_follows_reported_power_not_the_scenario(memory_grid, tmp_path):
    (file := tmp_path / "power").write_text("90%")
    grid = memory_grid(own_app(), [SITES[0] | {"power": 0.5}, SITES[1] | {"power-file": str(file)}])
    strategy, _ = start(
        grid, "highest_power:k=1", 60, lambda _: file.write_text("0,1"), Scenario(target_accuracy=1, power=1)
    )
    assert (names(strategy)[0], names(strategy)[-1]) == ("b", "a")


@pytest.mark.parametrize(
    ("spoilt", "kind"),
    [
        (lambda value: value * np.nan, "not finite"),
        (lambda value: value * np.inf, "not finite"),
        (lambda value: value[:1], "wrong shape"),  # which would broadcast
        (lambda value: np.array(["x", "y"]), "wrong shape"),
        (lambda value: 1 / 0, "failed"),
    ],
)
def test_a_spoilt_update_is_left_out_and_its_site_rests_ever_longer(memory_grid, spoilt, kind):
    grid = memory_grid(own_app(lambda name, _, value: spoilt(value) if name == "c" else value), SITES)
    strategy, value = start(grid, rounds=6)
    assert (value, names(strategy)) == (pytest.approx(6 * 4), ["ab"] * 6)
    assert kinds(strategy) == [(number, "c", kind) for number in (1, 3, 6)]


def test_it_gives_up_with_the_cause_when_no_site_can_train(memory_grid, tmp_path):
    with pytest.raises(InputError, match=r"5 tries of round 1.*not finite"):
        start(memory_grid(own_app(lambda *given: given[2] * np.nan), SITES), out=tmp_path)
    assert "5 tries" in json.loads((tmp_path / "federation.json").read_bytes())["error"]
    with pytest.raises(InputError, match=r"0 of 1 sites joined.*no profile"):
        start(memory_grid(ClientApp(), SITES), timing=Timing(join=0.1))
    with pytest.raises(InputError, match="No site that the policy selects was ready"):
        start(memory_grid(own_app(), [SITES[0] | {"power": 0}]), timeout=0.2)


def test_a_site_keeps_its_name_and_number_under_a_new_node_id(memory_grid):
    grid = memory_grid(own_app(), SITES)

    def events(number):
        if number == 1:
            grid.hanging.add(grid.node("a"))
        if number == 2:
            del grid.nodes[grid.node("a")]
            for config in (SITES[0], SITES[1], {"name": "B", "value": 0, "n": 1}):
                grid.join(config)

    strategy, _ = start(grid, rounds=5, each=events)
    assert (strategy.run.site_names, names(strategy)[:2], names(strategy)[-1]) == (tuple("abcB"), ["abc", "bc"], "abcB")
    assert {kind for _, _, kind in kinds(strategy)} == {"no reply", "left", "no profile", "joined late"}


class Counting(Policy):
    def select(self, view):
        view.memory["turn"] = view.memory.get("turn", -1) + 1
        return ["abc"[view.memory["turn"] % 3]]


def test_it_resumes_with_the_policys_memory_and_the_outer_momentum(memory_grid, tmp_path):
    how = {"policy": Counting(), "scenario": Scenario(outer_momentum=0.5)}
    whole, expected = start(memory_grid(own_app(), SITES), rounds=4, **how)
    with pytest.raises(ZeroDivisionError):
        start(memory_grid(own_app(), SITES), rounds=4, each=lambda number: 1 / (3 - number), out=tmp_path, **how)
    resumed, value = start(memory_grid(own_app(), SITES[::-1]), rounds=4, out=tmp_path, **how)
    assert (value, names(resumed)) == (expected, names(whole)) == (1.5 + 7.75 + 14.875 + 4.4375, list("abca"))
    with pytest.raises(InputError, match="another outer_momentum, policy"):
        start(memory_grid(own_app(), SITES), out=tmp_path)
    (tmp_path / "checkpoint.npz").write_bytes((tmp_path / "checkpoint.npz").read_bytes()[:200])
    with pytest.raises(InputError, match="Cannot resume"):
        start(memory_grid(own_app(), SITES), out=tmp_path, **how)


def test_a_second_aggregator_in_one_folder_is_refused(memory_grid, tmp_path):
    def intrude(_):
        with pytest.raises(InputError, match="Another aggregator"):
            start(memory_grid(own_app(), SITES), out=tmp_path)

    assert len(start(memory_grid(own_app(), SITES), each=intrude, out=tmp_path)[0].run.rounds) == 3


def test_the_example_in_the_manual(memory_grid, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page, example = (PROJECT / "docs" / "federation.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    example["server"](memory_grid(example["client"], [{}, {}]), None)
    assert (capsys.readouterr().out, len(pd.read_csv("federation/rounds.csv"))) == ("reached []\n", 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        {"algorithm": "diloco", "local_steps": 3, "warmup_steps": 4, "decay_steps": 5},
        {"compression": "top_k", "top_k_share": 0.2},
        {"work": "pooled"},
        {"workload": "gpt", "algorithm": "diloco", "local_steps": 2, "split": "shared"},
    ],
    ids=["diloco", "top_k", "pooled", "gpt"],
)
def test_the_ready_app_trains_as_the_simulator_does(memory_grid, tmp_path, more):
    told = {"site_count": 3, "held_out_samples": 100, "max_rounds": 3} | more
    told |= {} if "split" in more else {"samples_per_site": 40}
    config = tomllib.loads((PROJECT / "flower_app" / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
    config |= {"scenario": json.dumps(told), "policy": "all", "out": str(tmp_path / "real")}
    grid = memory_grid(client_app.app, [{"name": f"s{n}", "partition-id": n} for n in range(3)], config)
    server_app.app(grid, Context(1, 1, {}, RecordDict(), config))
    run(Scenario(power=1, **told), "all", save=tmp_path)
    with np.load(tmp_path / "weights.npz") as simulated, np.load(tmp_path / "real" / "weights.npz") as real:
        differences = np.concatenate([abs(real[name] - simulated[name]).ravel() for name in simulated])
    assert np.quantile(differences, 0.99) < 1e-5


def test_the_profiler_times_transfers_and_smooths_seconds_a_bit():
    site, profiler = Site("a", round_trip_s=0.5), SiteProfiler(None, Timing(), [], 20e6, None)
    profiler._measure(site, Reply("", None, "", 10, 10.7, 4_000_000), 4_000_000)
    assert (site.bandwidth_bps, site.measured_at) == (pytest.approx(160e6), -math.inf)  # too short to trust
    assert profiler._probe_bytes(site, 11) == pytest.approx(60e6)
    profiler._measure(site, Reply("", None, "", 20, 22.75, 25_000_000), 25_000_000)  # so it took 1.75 to 2.25 s
    assert (site.bandwidth_bps, profiler._probe_bytes(site, 32), profiler._probe_bytes(site, 33)) == (100e6, 0, 37.5e6)
    profiler._measure(site, Reply("", None, "", 25, 27.9, 25_000_000), 0)  # 1.9 to 2.4 s, which agrees
    assert (site.bandwidth_bps, profiler._probe_bytes(site, 87), profiler._probe_bytes(site, 88)) == (100e6, 0, 37.5e6)
    profiler._measure(site, Reply("", None, "", 30, 37, 25_000_000), 0)
    assert site.bandwidth_bps == pytest.approx(50e6)  # the mean of 2 s and 6 s
    profiler._measure(site, Reply("", None, "", 40, 42, 900), 0)
    assert site.bandwidth_bps == pytest.approx(50e6)
    profiler._measure(site, Reply("", None, "", 50, 53, 25_000_000), 0)
    assert site.bandwidth_bps == pytest.approx(80e6)
    assert profiler._probe_bytes(Site("b", bandwidth_bps=1e10), 0) == MOST_PROBE_BYTES


def test_it_serves_its_rounds_as_metrics_while_it_runs(memory_grid):
    (port,), pages = free_ports(1), []
    with session(direct=True) as web:
        look = partial(web.get, f"http://127.0.0.1:{port}/metrics", timeout=30)
        start(memory_grid(own_app(), SITES), each=lambda _: pages.append(look().text), metrics_port=port)
    assert [re.search(r'site_rounds_total{site="a"} (.*)', page)[1] for page in pages] == ["0.0", "1.0", "2.0"]


@pytest.mark.parametrize("protocol", ["deadline:after=0.05s", "deadline:share=0.6"])
def test_a_deadline_goes_on_without_a_late_site_which_is_no_fault(memory_grid, protocol):
    grid = memory_grid(own_app(), SITES)

    def each(number):
        grid.hanging = {grid.node("c")}

    timing = Timing(report=60, grace=30, join=2)
    strategy, w = start(grid, each=each, scenario=Scenario(protocol=protocol), timeout=60, timing=timing)
    assert (names(strategy), strategy.faults) == (["abc", "ab", "ab"], [])
    assert [past.dropped.work.sites.tolist() for past in strategy.run.rounds] == [[], [2], []]  # then it is still busy
    assert w == pytest.approx(7 + 4 + 4)


@pytest.mark.parametrize("protocol", ["overlap", "buffered"])
def test_other_protocols_are_refused(protocol):
    with pytest.raises(InputError, match=f"only the simulator can run {protocol}"):
        PolicyStrategy("all", Scenario(protocol=protocol))
