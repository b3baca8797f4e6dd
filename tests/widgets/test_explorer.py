import json
import subprocess
import sys
import threading
from xml.etree import ElementTree

import pytest
import yaml

from powertrip_lib import InputError, Scenario, Static, first_view, run, widgets
from powertrip_lib.experiments.parameters import load_parameters


def marked(widget, kind):
    circles = ElementTree.fromstring(widget.picture.value).iterfind(f".//{{*}}circle[@class='{kind}']")
    return {circle[0].text for circle in circles}


def ask(panel, what, hear=None):
    """As the frame does. Returns the news once the answer has ended."""
    heard, ended = [], threading.Event()

    def send(message):
        if "news" not in message:
            return ended.set()
        heard.append(message["news"])
        return hear and hear()

    panel.send = send
    chosen = panel.scripts.value("chosen(settings)", panel.settings)
    panel._handle_custom_msg({"ask": what, "id": "1", "chosen": chosen}, [])
    assert ended.wait(120)
    return heard


def test_it_opens_with_no_torch_and_no_training(fresh_cache):
    code = "import sys; from powertrip_lib import widgets; widgets.explore(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert not (fresh_cache / "runs").exists()


def test_it_marks_the_sites_and_the_round_of_a_real_run():
    explorer = widgets.explore(k=4, seed=2)
    explorer.size.value = "14 GB"
    real = run(Scenario(update_size="14 GB", max_rounds=1), Static(k=4), seed=2)
    assert marked(explorer, "selected") == {real.site_names[site] for site in real.rounds[0].sites}
    assert f"each site: {real.rounds[0].seconds:.0f}\xa0s" in explorer.picture.value
    with pytest.raises(InputError, match="k: Choose a whole number from 1 to 100"):
        explorer.k.value = 0


def test_the_sentence_names_what_limits_the_round(sites_file):
    path = sites_file(("<b>weak</b> & near", 0.1, 0, 12), ("far", 1, 0, 1))
    explorer = widgets.explore(Scenario(sites_file=path))
    words = "Power limits the round. The slowest site is <b>weak</b> & near. It has 10% power, computes for 80\xa0s"
    assert explorer.present().limit().startswith(words)
    assert marked(explorer, "slowest") == {"<b>weak</b> & near"}
    explorer.size.value = 14e9
    assert explorer.present().limit().startswith("The network limits the round. The slowest site is far")


@pytest.mark.parametrize("make", [widgets.explore, widgets.round_widget, widgets.ranking_widget, widgets.valley_widget])
def test_every_widget_has_a_still_picture(make):
    bundle = make()._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert ElementTree.fromstring(bundle["image/svg+xml"]).tag.endswith("svg")


@pytest.mark.parametrize("protocol", ["deadline:after=12s", "deadline:first=5", "buffered:size=4"])
def test_a_round_is_shown_of_any_training_and_protocol(protocol):
    scenario = Scenario(learning_rate=0.3, protocol=protocol)
    now = widgets.round_widget(scenario).present()
    assert now.round_s == pytest.approx(first_view(scenario).round_s(now.selected), rel=1e-5)


def test_other_training_is_refused_rather_than_estimated():
    with pytest.raises(InputError, match="leave out workload"):
        widgets.explore(Scenario(workload="emnist"))
    with pytest.raises(InputError, match="set algorithm=diloco"):
        widgets.explore(Scenario(workload="gpt"))
    with pytest.raises(InputError, match="leave out protocol"):
        widgets.explore(Scenario(workload="femnist", protocol="overlap"))
    with pytest.raises(InputError, match="can estimate synchronous, deadline:share"):
        widgets.explore(Scenario(protocol="deadline:after=3s"))


def test_on_colab_it_trains_in_the_foreground(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", sys)
    threads = set()
    heard = ask(widgets.explore(k=20), "train", lambda: threads.add(threading.current_thread()))
    assert heard[-1]["seconds"] == pytest.approx(run(Scenario(), Static(k=20)).time_to_accuracy_s)
    assert threads == {threading.current_thread()}


def test_a_language_model_reports_its_way_to_the_target_loss():
    scenario = Scenario(workload="gpt", algorithm="diloco", max_rounds=2)
    first, second = (past.loss for past in run(scenario, Static(k=2)).rounds)
    heard = ask(widgets.explore(scenario, k=2), "train")
    assert [news["accuracy"] for news in heard[:2]] == pytest.approx([0, (first - second) / (first - 1.95)])


def test_stop_stops(fresh_cache):
    explorer = widgets.explore(Scenario(max_rounds=100_000), k=1)
    heard = ask(explorer, "train", lambda: explorer._handle_custom_msg({"ask": "stop", "id": "1"}, []))
    assert [set(news) for news in heard] == [{"round_s", "accuracy"}, {"problem"}]


def test_a_saved_scenario_runs_and_overwrites_nothing(tmp_path, invoke):
    explorer = widgets.explore(Scenario(max_rounds=1), k=3, seed=4, folder=tmp_path)
    ask(explorer, "save")
    explorer.alpha.value = 0.9
    assert ask(explorer, "save") == [{"message": "Saved, with k = 3. Run it: powertrip run scenario-2.yaml"}]
    saved = tmp_path / "scenario-2.yaml"
    assert load_parameters(file=tmp_path / "scenario-1.yaml").scenario == Scenario(max_rounds=1)
    as_papermill_gives_it = load_parameters(changes=yaml.safe_load(saved.read_text(encoding="utf-8")))
    assert as_papermill_gives_it.scenario == explorer.present().scenario
    first = json.loads(invoke("run", saved, "--json", "--jobs", 1).stdout)[0]
    assert (first["seed"], set(first["rounds"][0]["sites"])) == (4, marked(explorer, "selected"))
