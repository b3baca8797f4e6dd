"""Models, losses and data as people write them."""

import copy
import inspect
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy

from powertrip_lib import InputError, Scenario, Workload, first_view, run
from powertrip_lib.core.policies import as_policy
from powertrip_lib.core.training.recipe import Recipe
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.training.trainer import Trainer
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.core.world.work import Work, assign
from powertrip_lib.experiments.execution import round_key

X = torch.randn(140, 4, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] > 0).long()
PAIRS = list(zip(X, Y, strict=True))


def linear():
    return nn.Linear(4, 2)


def scenario(model=linear, rows=PAIRS, train=100, columns=None, **changes):
    workload = Workload(model, rows[:train], rows[100:], target_accuracy=1, **columns or {})
    usual = {"site_count": 3, "split": "iid", "max_rounds": 2, "stop_at_target": False, "device": "cpu"}
    return Scenario(workload=workload, **usual | changes)


def losses(*given, **changes):
    return [past.loss for past in run(scenario(*given, **changes), "all").rounds]


def trainer(asked):
    return Trainer(Recipe.of(asked, 0, "cpu"), deal_data(asked, asked.site_count, 0))


class Masked(nn.Linear):
    def __init__(self, how):
        super().__init__(4, 3)
        mask = torch.tensor([0, 0, -torch.inf])
        if how == "parameter":
            self.mask = nn.Parameter(mask)
        else:
            self.register_buffer("mask", mask.isinf() if how == "boolean" else mask, persistent=how == "buffer")

    def forward(self, x):
        logits = super().forward(x)
        return (
            logits.masked_fill(self.mask, -torch.inf) if self.mask.dtype == torch.bool else logits + self.mask.detach()
        )


@pytest.mark.parametrize("how", ["buffer", "transient buffer", "parameter"])
@pytest.mark.parametrize("changes", [{}, {"compression": "fp16", "outer_momentum": 0.5}], ids=["fedavg", "levers"])
def test_an_infinite_mask_trains_as_a_boolean_one(how, changes):
    expected = losses(lambda: Masked("boolean"), **changes)
    assert np.isfinite(expected).all()
    assert losses(lambda: Masked(how), **changes) == pytest.approx(expected, rel=1e-4)


def test_only_a_users_model_or_loss_has_a_new_key_in_the_store():
    scenarios = Scenario(), scenario(), Scenario(local_loss=fail)
    assert ["own_code_version" in Recipe.of(one, 0, "cpu").identity() for one in scenarios] == [False, True, True]


def test_a_buffer_that_starts_infinite_becomes_the_sites_mean():
    class Least(nn.Linear):
        def __init__(self):
            super().__init__(4, 2)
            self.register_buffer("least", torch.tensor(torch.inf))

        def forward(self, x):
            self.least = self.least.minimum(x.min()) if self.training else self.least
            return super().forward(x)

    one = trainer(scenario(Least, site_count=2))
    one.train(1, Work(np.arange(2), np.array([1, 1]), np.array([50, 50]), np.full(2, 0.5)))
    assert one.model.least.item() == pytest.approx(one.data.x[:100].view(2, -1).amin(1).mean().item())


@pytest.mark.parametrize(
    ("samples", "epochs", "batches"), [(21, 1, [20, 1]), (21, 2, [20, 20, 2]), (7, 1, [7]), (50, 1.1, [20, 20, 15])]
)
@pytest.mark.parametrize("policy", ["all", "centralized:power=1,merged=true"])
def test_epochs_train_on_and_cost_their_own_samples(samples, epochs, batches, policy):
    seen = []

    def counted(model, x, y, start):
        seen.append(x)
        return cross_entropy(model(x), y)

    alone = {"site_count": 1, "power": 1, "colocated": True, "max_rounds": 1}
    asked = scenario(train=samples, local_epochs=epochs, local_loss=counted, **alone)
    (only,) = run(asked, as_policy(policy)).rounds
    assert [len(x) for x in seen] == batches or policy != "all"
    times = torch.cat(seen)[:, 0].unique(return_counts=True)[1]
    assert (len(times), times.sum(), times.min(), times.max()) == (samples, sum(batches), int(epochs), np.ceil(epochs))
    assert only.seconds == pytest.approx(8 * sum(batches) / 100)


def test_stored_epochs_with_a_filled_last_batch_are_not_reused_and_policies_know_the_cost():
    asked = Scenario(local_epochs=1, power=1, colocated=True)
    for samples, same in ((21, False), (40, True)):
        work = assign(asked, np.array([0]), np.ones(1), np.array([samples]))
        assert (round_key("", work) == round_key("", Work(work.sites, work.steps, work.batch, work.weight))) == same
    assert first_view(asked).own_s == pytest.approx(8 * first_view(asked).samples / 100)


def normalised(**options):
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8, **options), nn.Linear(8, 2))


@pytest.mark.parametrize(
    "changes", [{"work": "pooled", "global_batch": 4}, {"accumulation": 16}, {"local_epochs": 1, "batch_size": 11}]
)
def test_batch_norm_trains_where_a_batch_is_one_sample(changes):
    assert np.isfinite(losses(normalised, **changes)).all()


def test_one_sample_is_normalised_by_the_running_statistics_and_leaves_them():
    one = trainer(scenario(normalised, site_count=1))
    expected, rows = copy.deepcopy(one.model).eval(), torch.tensor(one.data.batches(1, 0, 1, 1)[0])
    cross_entropy(expected(one.data.x[rows]), one.data.y[rows]).backward()
    one.train(1, Work(*np.array([[0], [1], [1], [1]])))
    torch.testing.assert_close(one.model[0].weight, expected[0].weight - 0.05 * expected[0].weight.grad)
    assert one.model[1].running_var.tolist() == [1] * 8


def test_a_loss_finds_frozen_and_tied_weights_in_start():
    def network():
        layers = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2)
        layers[2].weight = layers[1].weight
        return nn.Sequential(*layers)

    def pulled(names):
        def loss(model, x, y, start):
            drift = sum((model.get_parameter(name) - start[name]).square().sum() for name in names)
            return cross_entropy(model(x), y, reduction="none") + drift

        return losses(network, local_loss=loss)

    assert pulled(["0.weight", "2.weight"]) == pytest.approx(pulled(["1.weight"]), rel=1e-5) != losses(network)


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        (lambda x, y: {"features": x, "label": int(y)}, None),
        (lambda x, y: {"id": 3, "text": "a", "x": x.tolist(), "Labels": y}, None),
        (lambda x, y: {"a": x, "b": -x, "kind": y}, {"inputs": "a", "label": "kind"}),
        (lambda x, y: dict(zip("abcd", x.tolist(), strict=True), target=y), {"inputs": list("abcd")}),
    ],
)
def test_rows_may_be_dicts(row, columns):
    assert (
        scenario(rows=[row(*pair) for pair in PAIRS], columns=columns).workload.fingerprint
        == scenario().workload.fingerprint
    )


def test_an_image_column_is_channels_first_from_0_to_1():
    rows = [{"image": Image.new("RGB", (3, 2), (255, 0, 51)), "writer": "f0", "label": 1}] * 101
    x = scenario(rows=rows).workload.samples.x
    assert (x.shape[1:], x[0, :, 0, 0].tolist()) == ((3, 2, 3), pytest.approx([1, 0, 0.2]))


def test_a_tokenisers_columns_reach_the_model_by_name_and_its_logits_are_found():
    class Bag(nn.Embedding):
        def __init__(self):
            super().__init__(2, 2)

        def forward(self, input_ids, token_type_ids=None, attention_mask=None):
            return SimpleNamespace(logits=(super().forward(input_ids) * attention_mask[..., None]).sum(1))

    class First(nn.Embedding):
        def forward(self, tokens):
            return super().forward(tokens[:, 0])

    rows = [{"attention_mask": [1, 0, 0, 0], "input_ids": (x > 0).long(), "label": y} for x, y in PAIRS]
    with pytest.warns(UserWarning, match="never reads its input 'attention_mask'"):
        assert losses(Bag, rows) == pytest.approx(losses(lambda: First(2, 2), rows), rel=1e-5)


def test_a_column_goes_to_no_argument_that_is_meant_for_another():
    class Positioned(nn.EmbeddingBag):
        def forward(self, input_ids, position_ids=None, **_):
            assert position_ids is None
            return super().forward(input_ids)

    rows = [{"input_ids": (x > 0).long(), "token_type_ids": [0] * 4, "label": y} for x, y in PAIRS]
    with pytest.warns(UserWarning, match="never reads its input 'token_type_ids'"):
        losses(lambda: Positioned(2, 2), rows)


def test_a_column_of_numbers_is_not_left_out_without_a_word():
    with pytest.warns(UserWarning, match=r"given \['x'\] and not \['age'\]"):
        scenario(rows=[{"id": 1, "x": x, "age": 3.0, "label": y} for x, y in PAIRS])


class Halves(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)

    def forward(self, first, rest):
        return super().forward(torch.cat([first.view(-1, 1), rest], dim=1))


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        (lambda x, y: ((x[:1], x[1:]), y), None),
        (lambda x, y: ([float(x[0]), x[1:].tolist()], y), None),
        (lambda x, y: (x[0], x[1:], y), None),
        (lambda x, y: ({"rest": x[1:], "first": x[0]}, y), None),
        (lambda x, y: {"b": x[1:], "a": x[0], "label": y}, {"inputs": ["a", "b"]}),
    ],
)
def test_inputs_of_different_shapes_train_as_the_whole_does(row, columns):
    rows, auto = [row(*pair) for pair in PAIRS], {"update_size": "auto"}
    assert losses(Halves, rows, columns=columns, **auto) == pytest.approx(losses(**auto), rel=1e-5)


@pytest.mark.parametrize("call", [lambda model, x: model(x), lambda model, x: model(*x)])
def test_a_loss_may_pass_them_on_whole_or_apart(call):
    def loss(model, x, y, start):
        return cross_entropy(call(model, x), y, reduction="none")

    rows = [(x[0], x[1:], y) for x, y in PAIRS]
    assert losses(Halves, rows, local_loss=loss) == pytest.approx(losses(), rel=1e-5)


@pytest.mark.parametrize("label", [lambda y: [int(y)], lambda y: y.view(1, 1), lambda y: y.numpy()[None], float, bool])
def test_a_label_may_be_whatever_holds_one_whole_number(label):
    assert scenario(rows=[(x, label(y)) for x, y in PAIRS]).workload.fingerprint == scenario().workload.fingerprint


def test_a_model_that_is_made_once_is_never_trained_itself():
    only = linear()
    before = only.weight.clone()
    first, second = (trainer(scenario(lambda: only)).train(1, Work(*np.array([[0], [2], [9], [1]]))) for _ in range(2))
    assert (first.loss, only.weight.tolist()) == (second.loss, before.tolist())


def test_a_frozen_weight_that_only_the_loss_moves_is_refused():
    def loss(model, x, y, start):
        model[0].weight.data.mul_(0.5)
        return cross_entropy(model(x), y)

    with pytest.raises(InputError, match=r"0\.weight is frozen at first"):
        losses(lambda: nn.Sequential(nn.Linear(4, 4).requires_grad_(False), linear()), local_loss=loss)


def test_a_complex_weight_is_two_numbers_of_an_update():
    class Spectral(nn.Linear):
        def forward(self, x):
            return super().forward(x.cfloat()).real

    asked = scenario(lambda: Spectral(4, 2, dtype=torch.cfloat), update_size="auto")
    assert len(trainer(asked).site_update(1, 0, 1, 5)[0]) == update_bytes(asked) == 2 * 4 * 10


def test_stale_updates_leave_batch_norm_the_mean_of_the_sites_variances():
    """A step that shrinks the variance from 1 to nearly 0, if added twice, would leave nearly -1."""
    one = trainer(
        scenario(lambda: nn.Sequential(nn.BatchNorm1d(4, momentum=1), linear()), [(x / 10, y) for x, y in PAIRS])
    )
    work = Work(np.array([1]), np.array([1]), np.array([33]), np.array([0.7]))
    one.train(1, replace(work, awaited=(0,)))
    one.train(2, replace(work, staleness=1))
    torch.testing.assert_close(one.model[0].running_var, one.data.x[34:67].var(0))


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([{"x": [1.0], "kind": 1}], {}, r"have 'x', 'kind'.*label=NAME"),
        ([{"text": "Hi", "label": 1}], {}, "inputs=NAMES"),
        ([{"x": [1.0], "label": 1}], {"inputs": "xs"}, "Did you mean 'x'"),
        ([{"x": [1.0], "label": 1}, {"x": [1.0]}], {}, "row 1, there is no column 'label'"),
        ([{"x": [1], "label": 1}, {"x": [1, 2], "label": 1}], {}, "pad or resize"),
        ([{"x": [1], "label": "cat"}], {}, "label cat is not"),
        ([([1.0], 0.5)], {}, "label 0.5 is not"),
        ([([1.0], [0.0, 1.0])], {}, "one-hot labels, give the argmax"),
        ([3], {}, "should hold pairs"),
        ({"train": [], "test": []}, {}, "dict of 'train', 'test'"),
        (PAIRS, {"label": "y"}, "not dicts"),
    ],
)
def test_rows_that_cannot_be_used_say_why(rows, columns, message):
    with pytest.raises(InputError, match=message):
        Workload(linear, rows, rows, target_accuracy=1, **columns)


def fail(*_):
    raise KeyError("gone")


class Failing(nn.Linear):
    def __init__(self, when):
        super().__init__(4, 2)
        self.when = when

    def forward(self, x):
        return fail() if self.when(self, x) else super().forward(x)


class FailingRows(list):
    def __getitem__(self, at):
        return self if isinstance(at, slice) else fail() if at == 7 else super().__getitem__(at)


@pytest.mark.parametrize(
    ("given", "doing"),
    [
        ({"model": fail}, "making the model"),
        ({"model": lambda: Failing(lambda *_: True)}, r"trying the model.*\(2, 4\)"),
        (
            {"model": lambda: Failing(lambda m, _: m.training), "work": "pooled"},
            "round 1, with work=pooled, global_batch=400",
        ),
        ({"model": lambda: Failing(lambda _, x: len(x) == 40)}, "scoring 40 held-out"),
        ({"local_loss": fail, "accumulation": 2}, "batches of 20 .*accumulation=2, local_loss=fail"),
        ({"aggregation": fail}, "aggregating 3 sites' updates of weight"),
        ({"rows": FailingRows(PAIRS)}, "reading row 7 of train"),
    ],
)
def test_a_failure_names_the_users_line_and_what_led_to_it(given, doing):
    line = inspect.getsourcelines(fail)[1] + 1
    with pytest.raises(InputError, match=f"^test_own_models.py, line {line}.*KeyError: 'gone'.*{doing}"):
        losses(**given)


def test_a_failure_in_torchs_own_layer_names_the_layer():
    with pytest.raises(InputError, match=r"test_own_models.py, line \d+, in BatchNorm1d\(8,.*batch_size=1"):
        losses(lambda: normalised(track_running_stats=False), batch_size=1)
