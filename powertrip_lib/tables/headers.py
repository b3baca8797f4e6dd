"""The headers that each fact goes by, the usual one first. Letter case, spaces and a unit after them are free."""

from powertrip_lib.tables.cell_values import CURRENCY_WORDS

Names = tuple[str, ...]

# Any table
TIME: Names = ("time", "datetime", "timestamp", "date time", "date", "hour", "point time", "settlement date", "mtu")
TIME += ("interval start", "period start", "start time", "start", "from", "utc time", "local time")
UTC_TIME = ("time utc", "datetime utc", "timestamp utc", "interval start utc", "utc time", "utc timestamp")
ZONE, UNIT, CURRENCY = ("time zone", "tz"), ("unit", "units"), ("currency",)
GPUS = ("gpus", "gpu count", "number of gpus", "num gpus", "num gpu", "gpu num", "ngpus", "# gpus")
BATCH = ("batch size", "global batch size", "global batch", "batch")

# Sites
SITE = ("site", "site name", "name", "datacenter", "data center", "data centre")
POWER = ("power", "spare power", "spare", "available power", "power share")
POWER_OF: dict[str, Names] = {  # watts under a header that says what they must feed
    "facility": ("facility power", "facility", "spare facility power", "spare facility"),
    "it": ("it power", "it load", "it", "spare it power", "spare it"),
    "gpus": ("gpu only power", "gpu only", "gpus only", "spare gpu power", "spare gpu"),
}
GPU_MEGAWATTS = ("gpu mw", "gpus mw")  # no one GPU's, as under "gpu w"
HOST_WATTS, NETWORK_WATTS = ("host w", "host watts", "host power"), ("network w", "network watts", "network power")
POWER_READING = ("value", *POWER)
POWER_FILE = ("power trace", "trace", "trace file")
GOOGLE_POWER = ("measured power util", "production power util")
GPU_MODEL = ("gpu", "gpu model", "gpu type")
GPU_WATTS = ("gpu w", "gpu watts", "watts/gpu", "w/gpu", "gpu power", "power/gpu", "gpu tdp", "tdp")
GPU_TFLOPS, GPU_MEMORY, PUE = ("gpu tflops", "tflops", "gpu speed"), ("gpu memory", "gpu mem"), ("pue",)
GPU_PRICE: Names = ("gpu price", "gpu cost", "gpu hour price", "price/gpu hour")
GPU_PRICE += tuple(name for money in CURRENCY_WORDS for name in (f"gpu {money}", f"{money}/gpu hour"))
ELECTRICITY = ("electricity", "electricity price", "electricity cost", "energy price")
PRICE_FILE = ("price file", "price trace", "electricity file", "electricity price file")
PRICE_READING = ("price", *ELECTRICITY, "day ahead price", "day-ahead price", "spot price", "lmp", "rrp", "value")
GRID = ("region", "market")  # what a file of several grids calls them
DRAW, IDLE_DRAW, RESERVED = ("draw",), ("idle draw",), ("reserved", "reserved gpus")
BATTERY = ("battery", "battery energy", "battery capacity", "battery size")
BATTERY_POWER = ("battery", "battery power")

# Carbon. CO2 in a header is passed over, so `intensity` stands for `CO2 intensity` too.
CARBON = ("carbon", "carbon intensity")
CARBON_FILE = ("carbon file", "carbon trace")
CARBON_LIFE_CYCLE = ("carbon intensity g/kwh lca", "carbon intensity g/kwh life cycle")
CARBON_READING: Names = (
    "carbon g/kwh",
    *CARBON_LIFE_CYCLE,
    "carbon intensity g/kwh direct",
    *CARBON,
    "carbon intensity avg",
)
CARBON_READING += ("actual carbon intensity", "intensity.actual", "intensity actual", "actual", "moer", "aoer")
CARBON_READING += ("intensity", "emission factor", "value")

# Links
DISTANCE, BANDWIDTH = ("distance", "dist"), ("bandwidth", "throughput", "link speed", "uplink", "bw")
ROUND_TRIP = ("rtt", "avg rtt", "round trip", "round trip time", "ping")
REGION = ("region", "cloud region")
LATITUDE, LONGITUDE = ("latitude", "lat"), ("longitude", "lon", "lng", "long")
EGRESS = ("egress", "egress price", "egress cost")
FROM, TO = ("src region", "src", "source", "from"), ("dst region", "dst", "destination", "to")
THROUGHPUT = ("throughput", "received", "throughput received", "throughput recieved", "bandwidth")  # sic, Skyplane
SUSPECT, SUCCESS, TIERS = ("suspect",), ("success",), ("src tier", "dst tier")

# Pilot runs
PILOT_SITES, PILOT_ROUNDS = ("sites", "k", "site count", "number of sites"), ("rounds", "rounds to target")

# Jobs: Philly, Helios, Acme, Alibaba's traces, and Slurm's sacct
SUBMIT: Names = ("submit", "submit time", "submitted", "submitted time", "submission time", "arrival", "arrival time")
SUBMIT += ("creation time", "timestamp", "time")
START, END = ("start", "start time", "scheduled time"), ("end", "end time", "finish time", "deletion time")
DURATION = ("duration", "run time", "running time", "elapsed", "elapsed raw")
RESOURCES = ("alloc tres", "alloc gres", "req tres", "req gres", "tres", "gres")
GPU_PERCENT, INSTANCES = ("plan gpu",), ("inst num",)
JOB_ID = ("job id", "job id raw")
JOB_NAME, JOB_MODEL, JOB_STATE = ("job", *JOB_ID, "job name", "id", "name"), ("model", "model name"), ("state",)

# Measurements of a GPU: Zeus, Perseus and Pollux
CAP = ("power limit", "power cap", "cap", "power.limit", "power limit 0")
FREQUENCY = ("frequency", "clock", "sm clock", "gpu clock", "clocks.sm")
EPOCH_TIME, STEP_TIME = ("time/epoch", "epoch time"), ("step time", "time/step", "iteration time", "time")
SAMPLE_RATE = ("throughput", "samples/s", "samples/sec", "samples/second", "images/s", "tokens/s")
MEAN_POWER = ("average power", "mean power", "avg power", "gpu power", "power draw", "power.draw", "power")
ENERGY, GPU_BATCH = ("energy",), ("local bsz", "local batch", "batch/gpu")
REPLICAS, NODES = (*GPUS, "num replicas"), ("nodes", "num nodes")
ACCUMULATION = ("accumulation", "accumulation steps", "gradient accumulation", "gradient accumulation steps")
EPOCHS, METRIC = ("epochs", "target epoch", "epochs to target"), ("target metric", "target")
WORKLOAD = ("dataset", "network", "model", "model name", "workload", "job", "optimizer", "gpu", "gpu model")
STEP_PARTS = ("stage", "instruction")

# Finished runs: CodeCarbon
RUN_ID, GPU_ENERGY = ("run id",), ("gpu energy",)

MEANINGS = {
    "carbon": ("carbon co2 co2e co2eq gco2 gco2e gco2eq ghg greenhouse emission emissions", "embodied target saved"),
    "electricity": ("electricity energy power grid tariff", "battery storage carbon gpu"),
    "egress": ("egress outbound transfer traffic", "ingress inbound storage"),
    "bandwidth": (
        "bandwidth throughput uplink link wan internet",
        "memory nvlink infiniband lan internal disk storage",
    ),
    "distance": ("distance", ""),
    "rtt": ("rtt ping", "min max"),
    "power": ("spare available headroom unused", "gpu gpus it battery cooling memory storage space time"),
}
"""Under a fact's usual header: words for it, and words against. With one for, none against and the fact's unit, any
header gives that fact."""

PUBLISHED_UNITS = {
    "throughputrecieved": ("bit/s", "Skyplane"),
    "avgrtt": ("ms", "ping"),
    "moer": ("lbs/MWh", "WattTime"),
    "aoer": ("lbs/MWh", "WattTime"),
    "gpuenergy": ("kWh", "CodeCarbon"),
    **dict.fromkeys(("carbonintensity", "carbonintensityavg"), ("g/kWh", "Electricity Maps")),
    **dict.fromkeys(("actual", "intensity.actual", "intensityactual"), ("g/kWh", "Britain's grid operator")),
}
"""The unit of a header that a well-known publisher writes without one."""
