"""The ready ClientApp: one share of one of our workloads. It loads torch only to train."""

import time
from functools import lru_cache

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from powertrip_lib.base.errors import InputError
from powertrip_lib.core.scenario import Scenario
from powertrip_lib.core.training.site_data import deal_data
from powertrip_lib.core.world.update_size import update_bytes
from powertrip_lib.core.world.work import work_s
from powertrip_lib.flower.app_config import new_trainer, scenario_of
from powertrip_lib.flower.power_source import spare_power
from powertrip_lib.flower.site_reporting import add_profiler, padding

LOOK_S = 0.25  # how often an emulated site looks at its power
_trainer = lru_cache(maxsize=1)(new_trainer)  # kept between messages where the process is


def _share(context: Context) -> tuple[Scenario, int, int]:
    """The scenario, the seed, and the number of this site's share of the data."""
    scenario, share = scenario_of(context.run_config), context.node_config.get("partition-id")
    if not isinstance(share, int) or not 0 <= share < scenario.site_count:
        raise InputError(f"The node config needs a partition-id from 0 to {scenario.site_count - 1}.")
    return scenario, int(context.run_config["seed"]), share


def _labels(context: Context) -> list[int]:
    scenario, seed, share = _share(context)
    return deal_data(scenario, scenario.site_count, seed).labels[share].tolist()


app = add_profiler(ClientApp(), _labels)


@app.train()
def train(message: Message, context: Context) -> Message:
    """Do the local steps and send the update; or, without power, say so."""
    start, (scenario, seed, share) = time.monotonic(), _share(context)
    out_of_power = Message(RecordDict({"metrics": MetricRecord({"power": 0.0})}), reply_to=message)
    if not spare_power(context.node_config):
        return out_of_power
    asked, trainer = message.content["config"], _trainer(scenario, seed)
    number, steps, batch = (int(str(asked[key])) for key in ("server-round", "local-steps", "batch-size"))
    short = batch - int(str(asked.get("last-batch-size", batch)))
    records = message.content.array_records["arrays"], context.state.array_records.get("kept", ArrayRecord())
    trainer.restore({name: array.numpy() for record in records for name, array in record.items()})
    raw, loss = trainer.site_update(number, share, steps, batch, short, float(str(asked.get("steps-done", 0))))
    content = RecordDict({"update": ArrayRecord({"bytes": Array("uint8", (len(raw),), "bytes", raw)})})
    if context.run_config["emulate"]:
        content["padding"] = padding(update_bytes(scenario) - len(raw))
        if not _slow_down(context, start, float(work_s(scenario, steps, batch, short))):
            return out_of_power
    context.state["kept"] = ArrayRecord({name: Array(array) for name, array in trainer.sites_state().items()})
    facts = {"train_loss": loss, "power": spare_power(context.node_config), "busy-s": time.monotonic() - start}
    content["metrics"] = MetricRecord(dict(facts))
    return Message(content, reply_to=message)


def _slow_down(context: Context, since: float, left_s: float) -> bool:
    """Wait until work of `left_s` at full power would be done at this site's power. False if that runs out."""
    while power := spare_power(context.node_config):
        left_s, since = left_s - power * (time.monotonic() - since), time.monotonic()
        if left_s <= 0:
            return True
        time.sleep(min(left_s / power, LOOK_S))
    return False
