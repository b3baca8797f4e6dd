"""Each command and Python block of the manual is run here, or listed with the test or reason that excuses it."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from powertrip_lib.base.paths import PROJECT
from powertrip_lib.cli import application
from powertrip_lib.experiments import arena
from powertrip_lib.experiments.sweep import Sweep
from powertrip_lib.planner.sites_template import write_template

PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", PROJECT / "traces" / "README.md"]
PAGES += sorted((PROJECT / "docs").glob("*.md"))
CODE, DATA = ("sh", "python", "ipython"), ("csv", "text", "yaml")

RUN_ELSEWHERE = {  # (page, pattern): the test that runs these examples, or their like on free ports
    ("README.md", "^powertrip federate"): "flower/test_real.py::test_a_fixed_selection_gives_the_simulators_weights",
    ("federation.md", "^powertrip federate"): "flower/test_real.py::test_a_fixed_selection_gives_the_simulators",
    ("federation.md", "add_profiler"): "flower/test_strategy.py::test_the_example_in_the_manual",
    ("deployment.md", "^(?!from |import )"): "flower/test_deployment.py::test_the_deployment_recipe",
    ("scheduling.md", "^powertrip schedule|ClusterStudy"): "cluster/scheduler/test_command.py::test_the_pages_commands",
    ("tuning.md", "^powertrip (tune|plan)|import tune"): "cluster/tuning/test_tuner.py::test_the_manuals_examples_run",
    ("telemetry.md", "^powertrip (telemetry gpu.csv|plan)|^from |^import "): (
        "cluster/telemetry/test_telemetry.py::test_the_manual_runs"
    ),
    (
        "telemetry.md",
        "^powertrip telemetry scrapes.prom",
    ): "cluster/telemetry/test_gpu_metrics.py::test_scrapes_over_time",
    (
        "telemetry.md",
        "^powertrip telemetry reply.json",
    ): "cluster/telemetry/test_gpu_metrics.py::test_replies_as_people_save",
    ("telemetry.md", "^powertrip telemetry http"): "flower/test_metrics.py::test_the_command_reads_a_live_address",
    ("install.md", "^powertrip (init|reproduce)|^cd "): "test_install.py::test_the_installed_package_works",
    ("install.md", "^jupyter lab"): "widgets/test_browser.py::test_in_jupyterlab",
    ("paper.md", "^powertrip reproduce"): "paper/test_committed.py::test_tables_pictures_and_outputs_follow",
    ("sweeps.md", "^dask |--scheduler"): "experiments/test_sweep.py::test_dask_gives_the_same_table",
}
CANNOT_RUN = {
    ("README.md", "^make "): "Installs from the network, and runs these very tests.",
    ("install.md", "pip install|venv"): "Installs from the network.",
    ("telemetry.md", "^nvidia-smi |localhost:9400"): "Needs a GPU.",
    ("performance.md", "^make gpu-check"): "Needs a GPU. core/training/test_gpu_check.py rehearses it on the CPU.",
}
EXCUSED = RUN_ELSEWHERE | CANNOT_RUN


def text_of(page):
    return page.read_text(encoding="utf-8")


def fenced(page):
    """Each block's language and text."""
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```$", text_of(page), re.DOTALL | re.MULTILINE)


def blocks(name, language):
    return [text for kind, text in fenced(PROJECT / "docs" / name) if kind == language]


def examples(page):
    """Each Python block, and each command of each shell block, in order."""
    for language, text in fenced(page):
        if language == "sh":
            commands = map(str.strip, re.split(r"\n|&&", text.replace("\\\n", "")))
            yield from ((language, one) for one in commands if one and not one.startswith("#"))
        elif language in CODE:
            yield language, text


def to_run(page):
    patterns = [pattern for name, pattern in EXCUSED if name == page.name]
    return [(language, text) for language, text in examples(page) if not any(re.search(p, text) for p in patterns)]


def name_of(page):
    return page.relative_to(PROJECT).as_posix()


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A folder with the files that the pages speak of, in which all training is cut to two rounds of two seeds."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    write_template(tmp_path / "sites.csv")
    (tmp_path / "my.yaml").write_text(blocks("parameters.md", "yaml")[0], encoding="utf-8")
    (tmp_path / "mine.py").write_text(blocks("own-policy.md", "python")[0], encoding="utf-8")
    (tmp_path / "late.py").write_text(blocks("protocols.md", "python")[-1], encoding="utf-8")
    whole, fixed = Sweep.__init__, arena.fixed_scenarios

    def small(scenario):
        own_sites = scenario.sites_file or scenario.power == "wind_and_solar"
        return scenario.replace(max_rounds=2, held_out_samples=50, **({} if own_sites else {"site_count": 4}))

    def shrunk(self, scenario, grid, policies, seeds, site_counts=()):
        whole(self, small(scenario), grid, policies, list(seeds)[:2], (2, 4))

    monkeypatch.setattr(Sweep, "__init__", shrunk)
    monkeypatch.setattr(arena, "fixed_scenarios", lambda *asked: {n: small(one) for n, one in fixed(*asked).items()})
    return tmp_path


def language_model(folder):
    """Some text, and an untrained model of one small layer in place of the default one, which is a download."""
    pytest.importorskip("peft", reason="needs the llm extra")
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({"<end>": 0, "ebb": 1, "flow": 2}, "<end>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained(folder / "base")
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    LlamaForCausalLM(LlamaConfig(vocab_size=3, **shape)).save_pretrained(folder / "base")
    (folder / "my_texts").mkdir()
    (folder / "my_texts" / "tide.txt").write_text("ebb flow " * 1000, encoding="utf-8")
    return ["--set", f"base_model={folder / 'base'}"]


def run_command(line, folder):
    program, *words = shlex.split(line.replace("$SLURM_ARRAY_TASK_ID", "1"), comments=True)
    assert program == "powertrip", f"List this under RUN_ELSEWHERE or CANNOT_RUN: {line}"
    if words[:2] == ["plan", "--template"]:
        (folder / words[2]).unlink(missing_ok=True)
    elif "workload=llm" in words:
        words += language_model(folder)
    elif words[0] == "arena" and "--scenario" not in words:
        words += ["--scenario", "digits_8s"]  # the others need downloads
    elif words[0] == "reproduce":  # its kernels are other processes
        words += ["--profile", "smoke", "--out", "figures"]
    done = CliRunner().invoke(application(), words, catch_exceptions=False)
    assert (done.exit_code, bool(done.stdout.strip())) == (0, True), f"{line}\n{done.output}"


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(to_run, PAGES)), ids=name_of)
def test_the_examples_run(page, desk):
    for language, text in to_run(page):
        if language == "sh":
            run_command(text, desk)
        else:
            if "__main__" in text:  # "saved as mine.py"
                (desk / "mine.py").write_text(text, encoding="utf-8")
            exec(compile(text, name_of(page), "exec"), {"__name__": "example"})


@pytest.mark.slow
@pytest.mark.parametrize("page", ["own-policy.md", "own-workload.md"])
def test_an_example_of_ones_own_code_runs_in_full_as_a_script(page, tmp_path):
    (tmp_path / "mine.py").write_text(blocks(page, "python")[0], encoding="utf-8")
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "policy" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_escapes_by_its_language(page):
    assert {language for language, _ in fenced(page)} <= {*CODE, *DATA}
    assert 2 * len(fenced(page)) == text_of(page).count("```")


@pytest.mark.parametrize(("name", "pattern"), EXCUSED)
def test_each_excuse_is_still_needed_and_its_test_exists(name, pattern):
    assert any(re.search(pattern, text) for page in PAGES if page.name == name for _, text in examples(page))
    if test := RUN_ELSEWHERE.get((name, pattern)):
        file, function = test.split("::")
        assert f"def {function}" in text_of(PROJECT / "tests" / file)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_command_and_flag_exists_even_in_prose(page):
    commands = get_command(application()).commands
    for name, rest in re.findall(r"(?:^|`|&& )powertrip ([a-z]+)([^`&#\n]*)", text_of(page), re.MULTILINE):
        flags = {flag for one in commands[name].params for flag in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r" (--[\w-]+)", rest)) <= {*flags, "--help"}, name + rest


def anchors(page):
    """As GitHub makes them of the headings."""
    prose = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *sorted((PROJECT / "notebooks").glob("**/*.ipynb"))], ids=name_of)
def test_links_lead_somewhere(page):
    text = text_of(page)
    if page.suffix == ".ipynb":
        text = "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] != "code")
    for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([^)]+))?\)", re.sub(r"(?s)```.*?```", "", text)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
