"""`powertrip plan`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context

from powertrip_lib.base.errors import InputError
from powertrip_lib.base.files import write_text
from powertrip_lib.cli.result_files import write_figure, write_tables
from powertrip_lib.cli.shared_options import AsJson, File, Number, Text, Whole
from powertrip_lib.cli.shared_options import in_panel as _in
from powertrip_lib.cli.terminal_output import check_folder
from powertrip_lib.planner import planning
from powertrip_lib.planner.plan_answer import Answer
from powertrip_lib.planner.plan_report import FIGURES, figure_tables
from powertrip_lib.planner.sites_template import EXAMPLE, write_template
from powertrip_lib.planner.training_job import PRESETS, UPDATE_BYTES
from powertrip_lib.sites.site_gpus import GPUS

JOB, REAL, SITES, BUDGET, OUT = "The job", "Or a real job", "The sites", "Budgets for the whole job", "Output"
SYNC, STOPS = "How the sites synchronise", "Failures, and what stopping and starting cost"
DATES = "The calendar, and what is to be least"
NOT_OPTIONS = ("file", "as_json", "out", "html", "template")


def plan(
    context: Context,
    file: Annotated[File, Argument(metavar="SITES", help="A CSV, TSV or xlsx table; see docs/sites-table.md.")] = None,
    update_size: Annotated[Text, _in(JOB, "Such as 1.5GB.", "SIZE")] = None,
    compression: Annotated[Text, _in(JOB, "Of an update: fp16, int8 or top_k.", "NAME")] = None,
    top_k_share: Annotated[Number, _in(JOB, "The share that top_k keeps. Default: 0.01.", "SHARE")] = None,
    compute_time: Annotated[Text, _in(JOB, "A round's work on one site at full power, such as 8s.", "TIME")] = None,
    work: Annotated[Text, _in(JOB, "per_site (the default) or pooled (a real job's default).", "KIND")] = None,
    critical_sites: Annotated[Number, _in(JOB, "The k that needs twice the rounds of very many sites.", "K")] = None,
    pilots: Annotated[File, _in(JOB, "A table of sites and rounds, to fit --critical-sites from.", "FILE")] = None,
    rounds: Annotated[Number, _in(JOB, "The job's length; with per_site work, on very many sites.", "N")] = None,
    broadcast: Annotated[bool | None, _in(JOB, "Count the way back too. Real sites do.")] = None,
    preset: Annotated[Text, _in(REAL, f"One of {', '.join(PRESETS)}.", "NAME")] = None,
    parameters: Annotated[Text, _in(REAL, "Such as 13B.", "N")] = None,
    lora_parameters: Annotated[Text, _in(REAL, "Train and send only adapters of this size, such as 40M.", "N")] = None,
    precision: Annotated[Text, _in(REAL, f"Of an update: {', '.join(UPDATE_BYTES)}. Default: bf16.", "NAME")] = None,
    token_budget: Annotated[Text, _in(REAL, "Default: follows the size, as the presets' do.", "N")] = None,
    tokens: Annotated[Text, _in(REAL, "Train on exactly so many, with none added for batch or replicas.", "N")] = None,
    batch_tokens: Annotated[Text, _in(REAL, "Of one step on all sites, such as 4M. Default: the best.", "N")] = None,
    local_steps: Annotated[Whole, _in(REAL, "Steps between synchronisations. Default: the best.", "N")] = None,
    tokens_per_round: Annotated[Text, _in(REAL, "The batch times the local steps.", "N")] = None,
    min_tokens_per_gpu: Annotated[Text, _in(REAL, "The least that a GPU needs in a step. Default: 512.", "N")] = None,
    utilisation: Annotated[Number, _in(REAL, "The share of peak speed. Default: 0.4.", "SHARE")] = None,
    sync: Annotated[Text, _in(SYNC, "star, through an aggregator (the default), or ring.", "KIND")] = None,
    protocol: Annotated[Text, _in(SYNC, "synchronous (the default), overlap or deadline.", "NAME")] = None,
    overlap: Annotated[bool | None, _in(SYNC, "Send an update while computing the next.")] = None,
    link_efficiency: Annotated[
        Number, _in(SYNC, "The share of a link's rate that is reached. Default: 0.8 for real sites, else 1.", "SHARE")
    ] = None,
    merge_rate: Annotated[Text, _in(SYNC, "Values of an update handled a second and GPU. Default: 22M.", "N")] = None,
    start: Annotated[Text, _in(DATES, "Such as 2023-05-01. Default: where the traces begin.", "DATE")] = None,
    finish_by: Annotated[Text, _in(DATES, "A date, or a length of time such as 30d.", "DATE")] = None,
    minimise: Annotated[Text, _in(DATES, "time (the default), money, carbon or energy.", "AIM")] = None,
    policy: Annotated[
        list[str] | None, _in(DATES, "Who chooses the sites. Default: tempo. Repeat it for a race.", "NAME")
    ] = None,
    forecast_error: Annotated[Number, _in(DATES, "Relative; 0 gives the true future. Default: 0.1.", "SHARE")] = None,
    gpu_mtbf: Annotated[Text, _in(STOPS, "Between one GPU's failures, or none. Default: 46000h.", "TIME")] = None,
    restart_time: Annotated[Text, _in(STOPS, "After a failure. Default: 10min.", "TIME")] = None,
    checkpoint_every: Annotated[Text, _in(STOPS, "Default: the best interval.", "TIME")] = None,
    checkpoint_time: Annotated[
        Text, _in(STOPS, "For which a checkpoint stalls the GPUs. Default: 10s.", "TIME")
    ] = None,
    join_time: Annotated[Text, _in(STOPS, "From a site's start to its first step. Default: 10min.", "TIME")] = None,
    use: Annotated[Text, _in(SITES, "Price these sites, and do not choose.", "all|NAME,NAME")] = None,
    aggregator: Annotated[Text, _in(SITES, "A site, a region or LAT,LON. Default: the first site.", "PLACE")] = None,
    aggregator_bandwidth: Annotated[Text, _in(SITES, "The link that all sites share, such as 10Gbps.", "RATE")] = None,
    network: Annotated[File, _in(SITES, "A folder of links between cloud regions.", "DIR")] = None,
    power_trace: Annotated[File, _in(SITES, "Rows of time, site and value, or a column a site.", "FILE")] = None,
    gpus_per_site: Annotated[Whole, _in(SITES, "For a table with no column gpus.", "N")] = None,
    gpu: Annotated[Text, _in(SITES, f"Where the table does not say: {', '.join(GPUS)}. Default: h100.", "NAME")] = None,
    gpu_tflops: Annotated[Number, _in(SITES, "Peak speed, in place of that of --gpu.", "N")] = None,
    gpu_curve: Annotated[Text, _in(SITES, "Cap the GPUs by a profile of `powertrip tune`, or a table.", "NAME")] = None,
    host_power_w: Annotated[
        Text, _in(SITES, "With --gpu-curve: a host's draw for each GPU. Default: 70% of the GPU's.", "W")
    ] = None,
    max_kwh: Annotated[Text, _in(BUDGET, "Such as 500k.", "N")] = None,
    max_usd: Annotated[Text, _in(BUDGET, "Such as 1.5M.", "N")] = None,
    max_carbon_kg: Annotated[Text, _in(BUDGET, "Such as 20000.", "N")] = None,
    within: Annotated[
        Number, _in(OUT, "Show the cheapest and cleanest plan at most this much slower. Default: 0.05.", "SHARE")
    ] = None,
    as_json: AsJson = False,
    out: Annotated[File, _in(OUT, "Also write the tables as CSV, the figures and the page.", "DIR")] = None,
    html: Annotated[File, _in(OUT, "Also write the plan as one page to send on.", "FILE")] = None,
    template: Annotated[bool, _in(OUT, "Write an example table to SITES, or print it.", None, "--template")] = False,
) -> None:
    """Choose which of your own sites should train a job, and when, without training."""
    if template:
        if file:
            write_template(file)
        print(f"Wrote {file}. Put your own sites in it." if file else EXAMPLE.read_text(encoding="utf-8").rstrip())
        return
    if not file:
        raise InputError("Give a table of sites. `powertrip plan --template sites.csv` writes one to start from.")
    check_folder("--out", out)
    check_folder("--html", html and html.parent)
    if html and html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html writes a web page, so name it like {html.stem or 'plan'}.html.")
    options = {key: value for key, value in context.params.items() if key not in NOT_OPTIONS}
    best = planning.plan(file, **options)
    for page in filter(None, (html, out and out / "plan.html")):
        from powertrip_lib.plots import plan_page  # slow to import

        print(f"The page is {plan_page(best, page)}.", file=sys.stderr)
    if out:
        _write(out, best)
        print(f"Tables and figures are in {out}.", file=sys.stderr)
    print(best.to_json() if as_json else best)


def _write(folder: Path, best: Answer) -> None:
    write_text(folder / "plan.json", best.to_json() + "\n")
    tables, caption = best.tables(), "A model of the job, not a measurement. plan.json lists its assumptions."
    drawn = figure_tables(best)
    for name, (kind, title) in FIGURES.items():
        if name in drawn:
            write_figure(folder / f"plan_{name}.png", kind, drawn[name], title, caption)
        else:  # an earlier plan's
            (folder / f"plan_{name}.png").unlink(missing_ok=True)
    for name, table in tables.items():
        if "sites" in table:
            tables[name] = table.assign(sites=["; ".join(names or ()) for names in table.sites])
    write_tables(folder / "plan", {name: best.priced(table) for name, table in tables.items()})
