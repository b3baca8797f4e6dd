import json
import socket
import threading
import time
import zlib
from contextlib import closing

import pytest

from powertrip_lib import InputError, Scenario, Static
from powertrip_lib.base import paths
from powertrip_lib.experiments.execution import Job
from powertrip_lib.experiments.world_building import build_world
from powertrip_lib.flower import power_source
from powertrip_lib.flower.app_config import scenario_of
from powertrip_lib.flower.link_shaping import Link, Shaper
from powertrip_lib.flower.power_source import spare_power
from powertrip_lib.flower.scale_model import ScaleModel
from powertrip_lib.flower.site_reporting import padding, round_trip_s


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["0.375", "0,375\r\n", " 37.5 %\n\n", "375 kW", "0.375 MW"])
def test_a_power_file_as_people_save_it(tmp_path, text, encoding):
    (tmp_path / "p").write_bytes(text.encode(encoding))
    assert spare_power({"power-file": str(tmp_path / "p"), "full-power": "1 MW"}) == pytest.approx(0.375)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"power": 60}, "share from 0 to 1"),
        ({"power": "lots"}, "not a power"),
        ({"power": "5 kW"}, "full-power"),
        ({"power": 1, "power-file": "p"}, "keep one"),
        ({"power-file": "no such file"}, "Cannot read"),
        ({"power-query": "up"}, "prometheus"),
    ],
)
def test_bad_power_names_its_cause(config, message):
    with pytest.raises(InputError, match=message):
        spare_power(config)


def test_a_trace_is_read_at_this_moment_and_repeats(tmp_path, monkeypatch):
    rows = [
        f"2026-01-01T0{hour}:00Z,{site},{hour / 10 + more}"
        for hour in range(3)
        for site, more in (("a", 0), ("b", 0.5))
    ]
    (path := tmp_path / "trace.csv").write_text("\n".join(["time,site,power", *rows]))
    found = []
    for hours in (0.5, 2.9, 3.1, 301.5):
        monkeypatch.setattr(power_source.time, "time", lambda hours=hours: 1767225600 + 3600 * hours)
        found.append(spare_power({"power-trace": str(path), "name": "B"}))
    assert found == pytest.approx([0.5, 0.7, 0.5, 0.6])


def test_power_from_a_prometheus_query(mirror):
    (mirror.root / "api" / "v1").mkdir(parents=True)
    reply = {"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1, "500"]}]}}
    (mirror.root / "api" / "v1" / "query").write_text(json.dumps(reply))
    config = {"power-query": "spare_w", "prometheus": f"http://127.0.0.1:{mirror.server_port}", "full-power": "2 kW"}
    assert (spare_power(config), "query=spare_w" in mirror.asked[0]) == (0.25, True)


def test_a_round_trip_is_measured_past_any_proxy(mirror, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("http_proxy", f"http://{address}")
        monkeypatch.setenv("no_proxy", "")
        assert round_trip_s({"superlink": f"127.0.0.1:{mirror.server_port}"}) > 0
        with pytest.raises(InputError, match=r"does not answer .*refused"):
            round_trip_s({"superlink": address})


def test_padding_is_new_each_time_and_does_not_compress():
    first, second = (padding(50_000)["bytes"].data for _ in range(2))
    assert (len(first), first == second) == (50_000, False)
    assert len(zlib.compress(first)) >= 50_000


def test_a_link_queues_bytes_at_its_bandwidth_each_way():
    link = Link(8000)
    first, second, back = link.book(0, 500_000), link.book(0, 250_000), link.book(1, 100_000)
    assert (second - first, back - first) == (pytest.approx(250), pytest.approx(-400, abs=5))


def test_a_relay_passes_bytes_whole_and_no_sooner_than_its_link_allows():
    sent, got = padding(300_000)["bytes"].data, bytearray()
    with socket.create_server(("127.0.0.1", 0)) as server, closing(Shaper(server.getsockname()[1])) as shaper:
        start = time.monotonic()
        with socket.create_connection(("127.0.0.1", shaper.open(Link(8e6, 0.2)))) as near, server.accept()[0] as far:
            threading.Thread(target=near.sendall, args=(sent,)).start()
            while len(got) < len(sent):
                got += far.recv(65536)
    assert (got == sent, time.monotonic() - start >= 0.499) == (True, True)


def test_the_scale_model_keeps_the_papers_delays_and_tells_the_aggregator_nothing_of_them():
    scenario = Scenario(site_count=5, update_size="20 MB", bandwidth="4 Gbit/s", power=0.5, compression="fp16")
    model, paper = ScaleModel(Job(scenario, Static(k=2), 0)), build_world(scenario.replace(update_size="1.5 GB"), 0)
    small, large = (w.traffic.delays_s(w.sites, slice(None), gpus=1, senders=1) for w in (model.world, paper))
    assert small == pytest.approx(large)
    assert json.loads(model.run_config["scenario"]).keys() == {
        "site_count",
        "update_size",
        "compression",
        "balance_size",
    }
    with pytest.raises(InputError, match="bandwidth is measured"):
        scenario_of({"scenario": "bandwidth: 1 Gbit/s", "emulate": False})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--set", "site_count=100"], "limit for one computer is 32"), (["--set", "update_size=1.5GB"], "500 MB")],
)
def test_too_large_a_federation_is_refused(invoke, tmp_path, arguments, message):
    done = invoke("federate", *arguments, cwd=tmp_path)
    assert (done.returncode, message in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("extra", ["flower", "llm", "dask"])
def test_a_missing_extra_gives_the_command_that_installs_it(monkeypatch, extra):
    monkeypatch.setattr(paths, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=rf"needs the {extra} extra.*pip install \S"):
        paths.require(extra)
