import pandas as pd
import pytest

from powertrip_lib import InputError, Static, project_file
from powertrip_lib.paper import Study, latex_table
from powertrip_lib.paper import study as study_module
from powertrip_lib.paper.figure_files import latex
from powertrip_lib.paper.manifest import notices, read_manifest


def test_a_run_that_was_not_recorded_is_not_made_up():
    study = Study.from_notebook("5_2_trade_off", {"records": project_file("figures/quick")})
    with pytest.raises(InputError, match="no run of static:k=11"):
        study.compare([Static(k=11)])


def test_missing_data_is_replaced_or_left_out_but_never_silently(mirror, tmp_path):
    replaced = Study.from_notebook("x", {"profile": "full", "out": tmp_path})
    lacking = Study.from_notebook("y", {"profile": "smoke", "other_workloads": ["speech"], "out": tmp_path})
    assert (replaced.scenario.workload, list(lacking.recorded("guesses").workload)) == ("emnist", ["digits"])
    replaced.save(), lacking.save()
    said = " ".join(notices(read_manifest(tmp_path)))
    assert "EMNIST ByClass from its official download is used in place of FEMNIST" in said
    assert "run `powertrip data femnist` first" in said
    assert "Speech Commands is left out of Fig. 14" in said


def test_changed_parameters_do_not_overwrite_the_committed_figures():
    assert [Study.from_notebook("x", given).folder.name for given in ({"jobs": 1}, {"seeds": 5})] == ["quick", "custom"]


def test_a_variable_from_a_later_cell_is_never_taken_or_passed_over_silently():
    Study.from_notebook("x", namespace := {"seeds": None})
    with pytest.warns(UserWarning, match="Did you mean 'update_size'"):
        Study.from_notebook("x", namespace | {"update_sise": "2 GB"})
    with pytest.warns(UserWarning, match="Also taken"):
        assert Study.from_notebook("x", namespace | {"update_size": "2 GB"}).scenario.update_size == 2e9


def test_latex_cells_stay_text():
    assert r"\textbackslash{}input\{x\} 5\% \& a\_b" in latex(pd.DataFrame({"claim": [r"\input{x} 5% & a_b"]}))


def test_ones_own_comparison_exports_to_latex_with_its_savings():
    each = pd.DataFrame({"policy": ["my_rule", "static:k=2"], "seed": 0, "reached": True, "time_s": [75.0, 100.0]})
    mine, static = latex_table(each.assign(rounds=3, k=2, accuracy=0.5), baseline="static").splitlines()[4:6]
    assert mine == r"my\_rule & 1 of 1 & 75 s & 3.0 & 2 & 50.0\% & 25\% less time \\"
    assert static.endswith(r"50.0\% &  \\")


def test_a_redraw_says_again_that_figure_14_lacks_data(monkeypatch):
    said = []
    monkeypatch.setattr(study_module, "say", lambda *words: said.append(words[-1]))
    Study.from_notebook("5_4_robustness", {"records": project_file("figures/quick")}).recorded("guesses")
    assert said == ["The quick profile has no Shakespeare and no speech data, so Fig. 14 leaves that out."]


def test_an_output_names_the_parameters_that_were_changed(tmp_path):
    study = Study.from_notebook("x", {"profile": "smoke", "bandwidth": "1 Gbit/s", "out": tmp_path})
    study.table("one", "One", table := pd.DataFrame({"value": [1]}), table, "Mine.")
    study.save()
    caption = read_manifest(tmp_path)["x"]["outputs"]["one"]["caption"]
    assert caption == "Mine. Changed from the smoke profile: bandwidth = 1 Gbit/s."


def test_a_search_that_the_records_cut_short_says_so(tmp_path):
    """The records have 10, 20 and 30 sites, of which 30 is the best, but not the 40 that would come next."""
    study = Study.from_notebook("5_2_trade_off", {"records": project_file("figures/quick"), "out": tmp_path})
    study.compare([Static()], site_counts=[10, 20, 30])
    study.save()
    assert "a k* of 30 is at the edge" in notices(read_manifest(tmp_path))[0]


def test_a_folder_is_redrawn_on_its_own_seeds_though_the_profile_has_others():
    study = Study.from_notebook("5_2_trade_off", {"profile": "calibrated", "records": project_file("figures/quick")})
    assert (study.seeds, study.seed_plan.main.search) == ((0, 1, 2, 3),) * 2
