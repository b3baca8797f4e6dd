import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from peft import AutoPeftModelForCausalLM
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from powertrip_lib import InputError, Scenario, run
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.workloads import corpus, pretrained_files
from powertrip_lib.core.workloads.data_loading import load
from powertrip_lib.core.workloads.shakespeare import read_plays
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.flower import federate

WORDS = ["<end>", "the", "café", "opens", "at", "dawn", "and", "shuts", "late"]
SENTENCE = "the café opens at dawn and the café shuts late\n"
AS_IF_AVX512_BF16 = """
import ctypes
real = ctypes.CDLL.__getattr__
ctypes.CDLL.__getattr__ = lambda self, name: (lambda: True) if name == "has_avx512bf16_cpu" else real(self, name)
"""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """An untrained Llama of two layers in a folder, and two files of text."""
    folder = tmp_path_factory.mktemp("language")
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<end>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>").save_pretrained(folder / "base")
    torch.manual_seed(0)
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(WORDS), max_position_embeddings=16, **shape)
    LlamaForCausalLM(config).save_pretrained(folder / "base")
    (folder / "text").mkdir()
    for name in ("a.txt", "b.md"):
        (folder / "text" / name).write_text(SENTENCE * 40, encoding="utf-8")
    own = {"base_model": str(folder / "base"), "text": folder / "text", "context_tokens": 8, "lora_rank": 2}
    return Scenario(
        workload="llm", site_count=3, max_rounds=2, target_loss=0.01, update_size="auto", device="cpu", **own
    )


def trainer(scenario, device="cpu"):
    return Trainer(Recipe.of(scenario, 0, device), deal_data(scenario, scenario.site_count, 0))


def altered(scenario, folder, **config):
    """With a copy of the model, in whose config these keys are changed."""
    path = shutil.copytree(scenario.base_model, folder / "base") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    return scenario.replace(base_model=str(path.parent))


def loss_of(adapter, scenario):
    data = deal_data(scenario, scenario.site_count, 0)
    tokens = torch.tensor(data.x[data.held_out]).long()
    return AutoPeftModelForCausalLM.from_pretrained(adapter)(tokens, labels=tokens).loss.item()


@pytest.mark.slow
def test_a_real_pretrained_model_learns_with_powertrip_choosing_the_sites(tmp_path):
    try:
        pretrained_files.base_folder("distilbert/distilgpt2")
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    lines = (f"Site {n % 17} has {n * 7 % 100} percent spare power at hour {n % 24}.\n" for n in range(400))
    (tmp_path / "log.txt").write_text("".join(lines))
    own = {"text": tmp_path / "log.txt", "context_tokens": 16, "held_out_samples": 8, "local_steps": 2}
    scenario = Scenario(
        workload="llm", base_model="distilbert/distilgpt2", site_count=6, max_rounds=3, target_loss=0.1, **own
    )
    losses = [past.loss for past in run(scenario, "powertrip:start=2,window=1", save=tmp_path).rounds]
    assert losses[0] > losses[1] > losses[2] == pytest.approx(loss_of(tmp_path, scenario), rel=1e-4)


def test_only_adapters_are_sent_and_the_base_is_shared_and_frozen(small):
    one = trainer(small)
    base = [(p, p.clone()) for p in one.model.parameters() if not p.requires_grad]
    raw, _ = one.site_update(1, 0, steps=2, batch=2)
    assert len(raw) == update_bytes(small) == 4 * 2 * 2 * (4 * (64 + 64) + 3 * (64 + 128))
    assert np.frombuffer(raw, np.float32).any()
    assert {id(p) for p, _ in base} < set(map(id, one.local.template.model.parameters()))
    assert all(torch.equal(*pair) for pair in base)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_qlora_trains_on_a_base_of_four_bits(small, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, and there is none")
    scenario = small.replace(qlora=True, device=device, max_rounds=3)
    layer = trainer(scenario, device).model.adapted.model.model.layers[0].mlp.up_proj.base_layer
    assert (layer.weight.dtype, layer.weight.nbytes) == (torch.uint8, 64 * 128 // 2)
    losses = [past.loss for past in run(scenario, "all").rounds]
    assert losses[0] > losses[1] > losses[2]


@pytest.mark.slow
def test_the_command_saves_an_adapter_that_peft_loads_and_asks_the_hub_for_no_code(small, cli, mirror, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_IF_AVX512_BF16)
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    hub["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    greedy = altered(small, tmp_path, attn_implementation="kernels-community/flash-attn2")
    settings = [f"--set={key}={value}" for key, value in greedy.changes().items()]
    command = "run", "--policy", "frontier", "--seed", 0, "--save", tmp_path / "adapter", "--json", *settings
    done = cli(*command, env=os.environ | hub)
    assert (done.returncode, mirror.asked, "kernel" in done.stderr) == (0, [], False), done.stderr
    shutil.copy(f"{small.base_model}/config.json", greedy.base_model)  # for peft's own loading, below
    assert json.loads(done.stdout)[0]["rounds"][-1]["loss"] == pytest.approx(
        loss_of(tmp_path / "adapter", small), rel=1e-4
    )


@pytest.mark.slow
def test_it_trains_the_same_under_federate(small, tmp_path):
    scenario = small.replace(site_count=2, near_share=1, power=1, compression="fp16", compute_time=0.1)
    real = federate(scenario, "all", tmp_path)
    assert loss_of(tmp_path, small) == pytest.approx(real.run.rounds[-1].loss, rel=1e-4)
    assert real.rounds.loss.tolist() == pytest.approx([past.loss for past in run(scenario, "all").rounds], rel=1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_gives_the_same_windows_however_it_was_saved(small, tmp_path, encoding):
    for name in ("a.txt", "b.md", ".hidden.txt", "picture.png"):
        (tmp_path / name).write_bytes((SENTENCE * 40).replace("\n", "\r\n").encode(encoding))
    x, source, _, held_out = load(small.replace(text=tmp_path).corpus)[0]
    tokens = 2 * ([WORDS.index(word) for word in SENTENCE.split()] * 40 + [0])
    assert x.ravel().tolist() == tokens[: 89 * 9]
    assert (np.bincount(source).tolist(), np.flatnonzero(held_out).tolist()) == ([45, 44], list(range(9, 89, 10)))


def test_sites_hold_passages_that_do_not_overlap(small):
    data = deal_data(small, 3, 0)
    spans = sorted((rows.min(), rows.max()) for rows in np.split(data.rows, data.starts[1:-1]))
    assert (spans, np.intersect1d(data.rows, data.held_out).size) == ([(0, 28), (30, 58), (60, 88)], 0)


def test_shakespeare_as_plays(real_data):
    plays = read_plays(real_data("shakespeare") / "speeches.jsonl.gz")
    assert (len(plays) >= 36, sum("To be, or not to be" in play for play in plays)) == (True, 1)


def test_a_site_learns_to_say_the_next_token(small):
    data = trainer(small).data
    x, y = data.examples(torch.arange(3))
    assert (x.tolist(), y.tolist()) == (data.held.x[:3, :-1].tolist(), data.held.x[:3, 1:].tolist())


def test_a_model_that_is_replaced_in_its_folder_gets_new_keys(small, tmp_path):
    scenario = small.replace(base_model=str(shutil.copytree(small.base_model, tmp_path / "base")))
    recipe, (_, text_mark) = Recipe.of(scenario, 0, "cpu").identity(), load(scenario.corpus)
    LlamaForCausalLM(LlamaConfig.from_pretrained(small.base_model)).save_pretrained(scenario.base_model)
    assert Recipe.of(scenario, 0, "cpu").identity() != recipe
    assert load(scenario.corpus)[1] != text_mark


def test_a_download_that_lacks_a_shard_is_finished(small, tmp_path, monkeypatch):
    LlamaForCausalLM.from_pretrained(small.base_model).save_pretrained(tmp_path, max_shard_size="100KB")
    last = max(tmp_path.glob("*.safetensors"))
    elsewhere = last.rename(tmp_path / "not yet")

    def hub(_name, local_files_only, **_):
        if not local_files_only:
            elsewhere.rename(last)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", hub)
    assert (pretrained_files.base_folder("somebody/sharded"), last.exists()) == (tmp_path, True)


def test_bad_input_names_its_cause(small, tmp_path, monkeypatch):
    (tmp_path / "short.txt").write_text(SENTENCE, encoding="utf-8")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "pytorch_model.bin").write_bytes(b"never read")
    for changes, message in [
        ({"text": tmp_path / "short.txt"}, "11 tokens, and at least 90"),
        ({"text": tmp_path / "none"}, "should be a text file"),
        ({"base_model": str(tmp_path)}, "Pickles are not read"),
        ({"context_tokens": 17}, "at most 16 tokens"),
    ]:
        with pytest.raises(InputError, match=message):
            run(small.replace(**changes), "all")
    monkeypatch.setattr(corpus, "LIMIT_BYTES", 100)
    with pytest.raises(InputError, match="over the limit"):
        run(small, "all")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "is quantised with GPTQ"),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, "is quantised with AWQ"),
        ({"intermediate_size": 96}, r"down_proj.weight is \[64, 128\], but config.json makes it \[64, 96\]"),
        ({"num_hidden_layers": 3}, "no weights for model.layers.2"),
    ],
)
def test_weights_that_do_not_fit_their_config_are_refused(small, tmp_path, config, message):
    with pytest.raises(InputError, match=message):
        run(altered(small, tmp_path, **config), "all")


@pytest.mark.parametrize(
    ("kind", "message"),
    [("BertForMaskedLM", "is an encoder"), ("BertModel", "is an encoder"), ("LlamaModel", "no weights for lm_head")],
)
def test_a_model_that_does_not_say_the_next_token_is_refused(small, tmp_path, kind, message):
    scenario, model = altered(small, tmp_path), getattr(transformers, kind)
    shape = {"hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    model(model.config_class(vocab_size=len(WORDS), **shape)).save_pretrained(scenario.base_model)
    with pytest.raises(InputError, match=message):
        run(scenario, "all")


@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen2"])
def test_a_folder_with_no_tokeniser_is_told_so(small, tmp_path, family):
    scenario = altered(small, tmp_path, model_type=family)
    for path in (tmp_path / "base").glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="has no tokeniser"):
        load(scenario.corpus)


@pytest.mark.slow
def test_a_model_that_cannot_be_downloaded_gives_a_clear_message(cli, mirror, tmp_path):
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    (tmp_path / "a.txt").write_text(SENTENCE, encoding="utf-8")
    settings = ["--set=workload=llm", "--set=base_model=nobody/nothing", f"--set=text={tmp_path / 'a.txt'}"]
    done = cli("run", *settings, env=os.environ | hub)
    assert (done.returncode, "Traceback" in done.stderr, bool(mirror.asked)) == (2, False, True)
    assert "nobody/nothing is not a folder, and could not be downloaded" in done.stderr


def test_a_full_disk_names_the_adapters_folder_and_leaves_it_empty(small, tmp_path):
    resource = pytest.importorskip("resource", reason="needs POSIX limits")
    trained, before = trainer(small), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"Cannot write in .*while serializing.*Free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, before[1]))  # room for all but the weights
        try:
            trained.save(tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list(tmp_path.iterdir()) == []
