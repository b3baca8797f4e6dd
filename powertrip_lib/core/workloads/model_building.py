"""Makes a workload's model, and counts what its update holds. Importing this loads no torch."""

from functools import lru_cache
from typing import TYPE_CHECKING

from powertrip_lib.core.workloads.corpus import Corpus
from powertrip_lib.core.workloads.data_loading import load
from powertrip_lib.core.workloads.own_workload import Workload
from powertrip_lib.core.workloads.pretrained_files import Adapter, base_folder
from powertrip_lib.core.workloads.workload_catalogue import WORKLOADS

if TYPE_CHECKING:
    from torch import nn


def adapted_model(adapter: Adapter, device: str) -> "nn.Module":
    """A language model, with new adapters from torch's own random state. On the device "meta" it has shapes only."""
    folder = base_folder(adapter.base)
    from powertrip_lib.core.workloads.language_model import LanguageModel

    return LanguageModel(adapter, folder, device)


@lru_cache(maxsize=32)
def update_counts(source: str | Workload | Adapter | Corpus, size: str) -> tuple[int, int]:
    """How many numbers of trained parameters, and how many of buffers, one update holds."""
    import torch

    from powertrip_lib.core.workloads.generators import PYTHONS_AND_NUMPYS, preserved
    from powertrip_lib.core.workloads.gpt import gpt_for
    from powertrip_lib.core.workloads.model_inputs import as_inputs
    from powertrip_lib.core.workloads.model_state import as_numbers, shared_state, trained_parameters
    from powertrip_lib.core.workloads.models import build_model
    from powertrip_lib.core.workloads.own_model import Asked, own_model

    with preserved([torch.default_generator, *PYTHONS_AND_NUMPYS]):
        if isinstance(source, Workload):
            x = as_inputs(source.samples.x[:2], torch.tensor)
            asked = Asked(torch.tensor(source.samples.y[:2]), source.spec.classes, source.loss)
            model = own_model(source.model, x, asked, source.input_names)
        elif isinstance(source, Corpus):
            model = gpt_for(load(source)[0].x, size)
        elif isinstance(source, Adapter):
            model = adapted_model(source, "meta")
        else:
            model = build_model(WORKLOADS[source].network, size, WORKLOADS[source].classes)
    counts = {name: as_numbers(value).numel() for name, value in shared_state(model).items()}
    parameters = sum(counts[name] for name in trained_parameters(model))
    return parameters, sum(counts.values()) - parameters
