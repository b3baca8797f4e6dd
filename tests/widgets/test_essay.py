"""The explorer's page, in real browsers."""

import json
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from powertrip_lib import Scenario, Static, first_view, plan, project_file, rank, run
from powertrip_lib.base.paths import PROJECT
from powertrip_lib.base.units import SIZE
from powertrip_lib.experiments.parameters import load_parameters
from powertrip_lib.widgets.essay import page as essay
from powertrip_lib.widgets.essay.examples import examples
from powertrip_lib.widgets.essay.server import PLACES, EssayServer

pytestmark = pytest.mark.slow
OFFERED = examples(Scenario())
CHOSEN = {"example": "digits", "power": "uniform", "protocol": "synchronous", "k": 20, "seed": 0}
CHOSEN |= {"update_size": "1.5 GB", "compute_time": "8 s"}
NUMBERS_OF = """search => {
  const { settings, unused } = fromAddress(search);
  const now = new Estimate(settings);
  return { unused, file: scenarioFile(settings), selected: now.selected, round_s: now.roundTime };
}"""


@contextmanager
def serving(html, folder, port=0):
    with EssayServer(html, OFFERED, folder, "127.0.0.1", port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def html():
    return essay.page(OFFERED, k=20, seed=0, served=True)


@pytest.fixture
def server(html, tmp_path):
    with serving(html, tmp_path) as server:
        yield server


@pytest.fixture
def page(page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert errors == []


@pytest.fixture
def panel(page, server):
    page.goto(server.url)
    return page.locator("#panel")


def enter(place, label, text):
    box = place.get_by_role("textbox", name=f"{label}, typed")
    box.fill(text)
    box.press("Enter")


def agrees_with_the_library(numbers, folder):
    """The page's numbers are those of the scenario that it would save."""
    (folder / "saved.yaml").write_text(numbers["file"], encoding="utf-8")
    saved = load_parameters(file=folder / "saved.yaml")
    view, k = first_view(saved.scenario, saved.seeds[0]), int(saved.policies[0].removeprefix("static:k="))
    assert (numbers["unused"], numbers["selected"]) == ([], rank(view)[:k].tolist())
    assert numbers["round_s"] == pytest.approx(view.round_s(np.sort(numbers["selected"])), rel=1e-5)
    return saved.scenario


def test_the_pages_numbers_are_the_librarys(page, panel, tmp_path):
    for search, keys in {
        "": {},
        "size=140GB&k=35&seed=7": {"update_size": "140 GB"},
        "alpha=0&beta=1&bandwidth=1Gbit/s&k=5": {"alpha": 0, "beta": 1, "bandwidth": "1 Gbit/s"},
        "protocol=deadline:share=0.8&k=33": {"protocol": "deadline:share=0.8"},
        "protocol=overlap&compute=2": {"protocol": "overlap", "compute_time": 2},
        "protocol=buffered:size=10": {"protocol": "buffered:size=10", "max_rounds": 300},
        "example=femnist&power=generated&seed=3": {"workload": "femnist", "power": "generated"},
        "example=shakespeare&size=20MB": {"workload": "shakespeare", "update_size": "20 MB"},
        "example=speech&k=50": {"workload": "speech"},
        "example=gpt&k=8": {"workload": "gpt", "algorithm": "diloco"},
        "example=pooled&k=60": {"work": "pooled"},
        "example=calibrated&k=40&seed=12": OFFERED["calibrated"].scenario.changes(),
    }.items():
        assert (
            agrees_with_the_library(page.evaluate(NUMBERS_OF, search), tmp_path).changes() == Scenario(**keys).changes()
        )


def test_the_world_of_every_profile_with_figures_is_an_example():
    profiles = [path.stem for path in PROJECT.glob("params/*.yaml") if (PROJECT / "figures" / path.stem).is_dir()]
    opens_at = {next(iter(examples(load_parameters(profile).scenario))) for profile in profiles}
    assert {"digits", "femnist"} <= opens_at <= OFFERED.keys()


def test_the_page_says_what_its_runs_cannot_tell(page, panel):
    expect(page.locator("#size-words")).to_contain_text("too rough to tell the two apart")
    expect(page.locator("#valley-words")).to_contain_text("cliff")
    panel.get_by_label("Example").select_option("shakespeare")
    expect(page.locator("#valley-words")).to_contain_text("No run had fewer than 10 sites")


def test_the_page_reads_a_size_as_the_library_does(page, panel):
    texts = ["2 GB", "2gb", " 1.5e3 MB ", "3 GiB", "8 Gbit", "500000", "2", "2 Gb", "GB", "-1 GB", "2 constructor"]
    read = "texts => texts.map((text) => { try { return parseQuantity('size', text) } catch { return null } })"
    assert page.evaluate(read, texts) == [*map(SIZE.parse, texts[:6]), *[None] * 5]


def test_an_exported_page_needs_no_server_and_takes_a_table(page, invoke, sites_file, tmp_path):
    name = "</script><img src=x onerror=alert(1)>"
    table = sites_file((name, 0.1, 0, 12), ("far", 1, 9000, 1), ("dark", 0, 5, 9), ("near", 0.7, 100, 10))
    keys = [
        f"sites_file={table}",
        "aggregator_bandwidth=9Gbit/s",
        "broadcast=true",
        "score=ratio",
        "policies=static:k=3",
    ]
    done = invoke("explore", "--export", tmp_path / "page.html", *(word for key in keys for word in ("--set", key)))
    assert (done.returncode, str(tmp_path) in (tmp_path / "page.html").read_text(encoding="utf-8")) == (0, False)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#panel-words")).to_contain_text(f"The slowest site is {name}.")
    assert (len(asked), page.locator("img, #train").count(), page.locator("svg").count()) == (1, 0, 18)
    enter(page.locator("#panel"), "Update size, U", "3 GB")
    expect(page).to_have_url(re.compile("size=3"))
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save scenario").click()
    numbers = page.evaluate(NUMBERS_OF, "size=3GB")
    assert download.value.path().read_text(encoding="utf-8") == numbers["file"]
    assert agrees_with_the_library(numbers, tmp_path).sites_file == table


def test_the_best_k_falls_steadily_as_the_update_grows_and_is_a_range(page, panel):
    slider, best = page.locator("#size").get_by_role("slider"), []
    slider.press("Home")
    for _ in range(int(slider.get_attribute("max")) + 1):
        best.append(int(re.search(r"about (\d+)", page.locator("#size-words").inner_text())[1]))
        page.keyboard.press("ArrowRight")
    assert (slider.get_attribute("aria-valuetext"), best) == ("140 GB", sorted(best, reverse=True))
    assert best[0] > best[-1] + 10
    expect(page.locator("#valley-chart")).to_contain_text(re.compile(r"flat bottom: \d+ to \d+"))


def test_at_140_gb_times_have_one_unit_and_one_datacenter_is_explained(page, panel):
    assert "wins" not in panel.inner_text()
    panel.get_by_role("slider", name="Update size").press("End")
    expect(page.locator("#panel-words")).to_contain_text(re.compile("One datacenter now wins.*sends nothing"))
    assert set(re.findall(r"(?:\d\s|\()(s|min|h|days)\b", panel.text_content())) == {"s"}


def test_the_charts_follow_a_typed_size(page, panel):
    before = page.locator("#panel-round").inner_html()
    enter(panel, "Update size, U", "2")
    expect(panel.get_by_text("Write a number and its unit")).to_be_visible()
    assert page.locator("#panel-round").inner_html() == before
    enter(panel, "Update size, U", "2 GB")
    round_s = (view := first_view(Scenario(update_size="2 GB"))).round_s(rank(view)[:20])
    expect(page.locator("#panel-round figcaption")).to_contain_text(f"{round_s:.0f} s")
    expect(panel.get_by_role("slider", name="Update size")).to_have_attribute("aria-valuetext", "2 GB")
    assert page.locator("#panel-round").inner_html() != before


def test_a_run_lands_in_the_band_and_keeps_its_own_settings(page, panel):
    page.get_by_role("button", name="Train for real").click()
    expect(page.locator("#learning-chart")).to_be_in_viewport(ratio=0.95)
    dot, listed = page.locator("circle.trained"), page.locator("#results")
    expect(dot).to_have_count(1)
    x, y = (float(dot.get_attribute(name)) for name in ("cx", "cy"))  # k = 20 is the band's left edge
    assert page.locator("#panel .band").evaluate(f"band => band.isPointInFill(new DOMPoint({x + 0.2}, {y}))")
    expect(listed).to_contain_text(f"{run(Scenario(), Static(k=20)).time_to_accuracy_s:.0f} s")

    panel.get_by_role("checkbox", name="follow the update size").uncheck()
    enter(panel, "Number of sites, k", "50")
    expect(dot).to_have_count(1)
    enter(panel, "Update size, U", "14 GB")
    expect(dot).to_have_count(0)
    expect(page).to_have_url(re.compile("size=14"))
    page.reload()
    expect(listed).to_contain_text("k = 20, U = 1.5 GB, α = 0.50")
    listed.get_by_role("button").click()
    expect(dot).to_have_count(1)


def test_saving_keeps_k_and_its_message_outlasts_training(page, panel, tmp_path):
    enter(panel, "Number of sites, k", "2")
    page.get_by_role("button", name="Train for real").click()
    page.get_by_role("button", name="Save scenario").click()
    expect(page.locator("#progress")).to_contain_text("Round")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#progress")).to_contain_text("Stopped after")
    expect(page.get_by_text("Saved, with k = 2. Run it: powertrip run scenario-1.yaml")).to_be_in_viewport()
    saved = load_parameters(file=tmp_path / "scenario-1.yaml")
    assert (saved.scenario.changes(), saved.policies[0]) == ({}, "static:k=2")


def test_a_corrected_size_is_saved_with_one_click(page, panel, tmp_path):
    save = page.get_by_role("button", name="Save scenario")
    save.click()
    expect(page.locator("#saved")).to_contain_text("scenario-1.yaml")
    enter(panel, "Update size, U", "500")
    panel.get_by_role("textbox", name="Update size, U, typed").fill("500 MB")
    save.click(delay=100)
    expect(page.locator("#saved")).to_contain_text("scenario-2.yaml")
    assert load_parameters(file=tmp_path / "scenario-2.yaml").scenario.update_size == 500e6
    enter(panel, "Number of sites, k", "30")
    expect(page.locator("#saved")).to_be_empty()


def test_missing_data_is_told_beforehand_and_without_a_path(page, tmp_path, monkeypatch):
    monkeypatch.setattr("powertrip_lib.widgets.essay.answers.files_present", lambda name: name == "digits")
    with serving(essay.page(OFFERED, 20, 0, served=True), tmp_path) as server:
        page.goto(server.url)
        expect(page.locator("#lacks")).to_be_empty()
        page.locator("#panel").get_by_label("Example").select_option("femnist")
        expect(page.locator("#lacks")).to_contain_text("powertrip data femnist")
        page.get_by_role("button", name="Train for real").click()
        expect(page.locator("#progress")).to_have_text("Not trained. " + page.locator("#lacks").inner_text())


def test_another_example_keeps_the_size_and_k_and_back_keeps_in_step(page, panel):
    page.get_by_role("link", name="the full panel").click()
    enter(panel, "Update size, U", "3 GB")
    enter(panel, "Number of sites, k", "33")
    panel.get_by_label("Example").select_option("speech")
    expect(page).to_have_url(re.compile(r"example=speech&k=33&size=3\+GB"))
    page.go_back()
    expect(page.locator("#panel circle.selected")).to_have_count(20)
    assert "?" not in page.url


def test_the_words_follow_the_pictures(page, panel, server):
    for example in OFFERED:
        panel.get_by_label("Example").select_option(example)
        first, last = page.evaluate("[0, -1].map((i) => bottomsBySize.get(settings.example).at(i).best)")
        assert ("falls" in page.locator("#size-words").inner_text()) == (last < first)
    page.goto(f"{server.url}?power=generated&size=2GB")
    expect(page.locator("#panel-words")).to_contain_text("higher than at 1.5 GB, because the weights follow U")


def test_the_last_step_shows_the_librarys_plan(page, panel):
    best = plan(project_file("traces/calendar_sites.csv"), preset="70b", minimise="carbon", finish_by="14d")
    before = page.locator("#lanes-power").inner_html()
    page.get_by_label("Emit least").check()
    expect(page.locator("#aim-words")).to_contain_text(f"emits {best.totals['carbon_kg'] / 1000:.0f} tonnes")
    assert page.locator("#lanes-power").inner_html() != before


def test_the_charts_fill_a_phone_and_a_projector(page, panel):
    for width, least_px, text_px in ((390, 360, 12), (1024, 300, 12), (1920, 660, 17)):
        page.set_viewport_size({"width": width, "height": 900})
        expect(page.locator("#rounds-chart svg")).to_have_attribute(
            "width", str(page.locator("#rounds-chart").evaluate("figure => figure.clientWidth"))
        )
        boxes = page.locator("svg").evaluate_all("all => all.map((one) => one.getBoundingClientRect().toJSON())")
        assert min(box["width"] for box in boxes) >= least_px
        assert min(box["height"] for box in boxes) >= 160
        assert page.evaluate("parseFloat(getComputedStyle(document.querySelector('svg text')).fontSize)") >= text_px
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_address_keeps_the_settings(page, panel, server):
    panel.get_by_label("Example").select_option("calibrated")
    enter(panel, "Update size, U", "2.5 GB")
    enter(panel, "Weight of power, α", "0.9")
    page.get_by_label("Overlap").check()
    expect(page).to_have_url(re.compile("rule=overlap"))
    shown = page.locator("main").inner_text()
    page.reload()
    assert (page.locator("main").inner_text(), "size=2.5+GB" in page.url) == (shown, True)
    page.goto(f"{server.url}?k=0&size=lots&example=constructor&seed=3")
    expect(page.locator("#unused")).to_contain_text("example, k, size")
    expect(page.locator("#panel circle.selected")).to_have_count(20)


def test_every_control_has_a_label_and_works_by_keyboard(page, panel):
    tree = page.locator("main")
    page.get_by_text("More settings").press("Enter")
    assert re.findall(r"- (?:slider|textbox|combobox|radio|checkbox|button)(?! \")", tree.aria_snapshot()) == []
    page.locator("h1").click()
    reached = []
    for _ in range(60):
        kind = page.evaluate("document.activeElement.type")
        if kind in ("range", "radio", "checkbox", "select-one"):
            reached.append(kind)
            before = page.evaluate("JSON.stringify(settings)")
            page.keyboard.press({"checkbox": "Space", "range": "ArrowRight"}.get(kind, "ArrowDown"))
            assert page.evaluate("JSON.stringify(settings)") != before, reached
        if page.evaluate("document.activeElement.name") == "seed":
            break
        page.keyboard.press("Tab")
    assert len(reached) == page.locator("[data-control]").count()
    assert not re.search("NaN|undefined|Infinity", tree.inner_html())


def test_the_page_says_when_the_command_has_stopped(page, serve):
    page.goto(serve(Path(sys.executable).with_name("powertrip"), "explore", "--no-browser"))
    expect(page.get_by_role("button", name="Train for real")).to_be_enabled()
    serve.started[0].send_signal(signal.SIGINT)
    assert serve.started[0].wait(60) == 0
    expect(page.get_by_text("The server has stopped")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Train for real")).to_be_disabled()
    enter(page.locator("#panel"), "Number of sites, k", "7")
    expect(page.locator("#panel circle.selected")).to_have_count(7)


def test_a_class_waits_in_one_line_and_is_told_when_it_is_full(page, panel, server):
    with server.line.turn(print), ExitStack() as waiting:
        page.get_by_role("button", name="Train for real").click()
        expect(page.locator("#progress")).to_have_text("Waiting in line, with 1 ahead of you.")
        for ahead in range(2, PLACES):
            answer = waiting.enter_context(requests.post(f"{server.url}train", json=CHOSEN, stream=True, timeout=60))
            assert json.loads(answer.raw.readline()) == {"ahead": ahead}
        assert "The server is full" in requests.post(f"{server.url}train", json=CHOSEN, timeout=60).json()["problem"]
        waiting.close()
        page.reload()
        for _ in range(600):
            time.sleep(0.05 * (len(server.line.waiting) > 1))
        assert len(server.line.waiting) == 1  # those who left have given up their places


def test_a_class_saves_at_once_and_overwrites_nothing(server, tmp_path):
    with ThreadPoolExecutor(30) as pool:
        list(pool.map(lambda k: requests.post(f"{server.url}save", json=CHOSEN | {"k": k}, timeout=60), range(1, 31)))
    assert len({path.read_text(encoding="utf-8") for path in tmp_path.glob("scenario-*.yaml")}) == 30


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"json": CHOSEN | {"protocol": "mine.py:Mine"}}, 400, "protocol"),
        ({"json": CHOSEN | {"sites_file": "sites.csv"}}, 400, "sites_file"),
        ({"json": CHOSEN | {"k": 0}}, 400, "k:"),
        ({"json": [1]}, 400, "JSON object"),
        ({"data": "k" * 3000}, 400, "at most 2,000 bytes"),
        ({"json": CHOSEN, "headers": {"Origin": "http://other.invalid"}}, 403, "Open http"),
        ({"json": CHOSEN, "headers": {"Host": "other.invalid"}}, 403, "Open http"),
    ],
)
def test_the_server_takes_only_what_its_own_page_sends(server, tmp_path, options, status, words):
    answer = requests.post(f"{server.url}save", timeout=60, **options)
    assert (answer.status_code, words in answer.text, [*tmp_path.iterdir()]) == (status, True, [])


def test_a_taken_port_gives_way_to_the_next(server, tmp_path):
    with serving("", tmp_path, server.server_port) as second:
        assert second.server_port > server.server_port


def test_in_firefox(program, server, tmp_path):
    """Playwright drives only a Firefox of its own, so this speaks WebDriver BiDi to the system's."""
    from websocket import create_connection

    # Whatever Firefox would ask of its makers goes to this test's server instead, which refuses it.
    prefs = {"proxy.type": 1, "proxy.failover_direct": False, "proxy.allow_bypass": False, "dns.disabled": True}
    for kind in ("http", "ssl"):
        prefs |= {f"proxy.{kind}": "127.0.0.1", f"proxy.{kind}_port": server.server_port}
    prefs |= {"captive-portal-service.enabled": False, "connectivity-service.enabled": False, "trr.mode": 5}
    lines = (f'user_pref("network.{name}", {json.dumps(value)});' for name, value in prefs.items())
    (tmp_path / "user.js").write_text("\n".join(lines), encoding="utf-8")
    options = ["--headless", "--no-remote", "--profile", tmp_path, "--remote-debugging-port", "0"]
    with subprocess.Popen([program("firefox-esr", "firefox"), *options], stderr=subprocess.PIPE, text=True) as firefox:
        try:
            address = next(found[0] for line in firefox.stderr if (found := re.search(r"ws://127\.0\.0\.1:\d+", line)))
            link = create_connection(f"{address}/session", timeout=300, suppress_origin=True)

            def call(method, **params):
                link.send(json.dumps({"id": 1, "method": method, "params": params}))
                answer = json.loads(link.recv())
                assert "error" not in answer, answer
                return answer["result"]

            def value(code):
                code = f"(async () => JSON.stringify(await ({code}) ?? null))()"
                done = call("script.evaluate", expression=code, target={"context": tab}, awaitPromise=True)
                assert done["type"] == "success", done
                return json.loads(done["result"]["value"])

            def press(selector, keys):
                value(f"document.querySelector('{selector}').focus()")
                actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
                call("input.performActions", context=tab, actions=[{"type": "key", "id": "keys", "actions": actions}])

            call("session.new", capabilities={})
            tab = call("browsingContext.getTree")["contexts"][0]["context"]
            call("browsingContext.setViewport", context=tab, viewport={"width": 390, "height": 844})
            call("browsingContext.navigate", context=tab, url=f"{server.url}?size=2GB", wait="complete")
            assert value("[...document.querySelectorAll('svg')].filter((one) => one.clientWidth > 340).length") == 18
            press("#panel [name=k]", "\ue014" * 3)  # the right arrow
            value("new Promise((done) => setInterval(() => resting || done(), 20))")
            assert value("[location.search, $('panel').querySelectorAll('.selected').length]") == [
                "?k=23&size=2+GB",
                23,
            ]
            agrees_with_the_library(value(f"({NUMBERS_OF})(location.search)"), tmp_path)
            press("#panel [name=k]", "\ue012" * 3)
            value("$('train').click()")  # a headless window has no focus, without which keys press no button
            value("new Promise((done) => setInterval(() => running || done(), 500))")
            assert "Run 1 is done" in value("$('progress').textContent")
        finally:
            firefox.terminate()
