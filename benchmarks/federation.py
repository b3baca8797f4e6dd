"""The Site Profiler and the simulator's clock against real Flower processes. It wants an idle computer.

On two cores the SuperLink competes with the sites, which lowers the bandwidths that they reach.
"""

import tempfile

from powertrip_lib.experiments.parameters import load_federation
from powertrip_lib.flower import federate

ROUNDS = 10


def main() -> None:
    """A few sites a round, and then all at once, which also loads the computer's cores."""
    scenario = load_federation(changes={"max_rounds": ROUNDS, "stop_at_target": False}).scenario
    for policy in ("random:k=2", "all"):
        with tempfile.TemporaryDirectory() as out:
            result = federate(scenario, policy, out)
        links = (result.sites.bandwidth_bps / result.sites.shaped_bandwidth_bps - 1).abs()
        overhead_s = result.rounds.overhead_s
        rounds = ((result.rounds.modelled_s + overhead_s.median()) / result.rounds.seconds - 1).abs()
        print(
            f"{policy}: bandwidths off by {links.mean():.0%} (at most {links.max():.0%}); "
            f"overhead {overhead_s.median():.1f} s ({overhead_s.min():.1f} to {overhead_s.max():.1f}); "
            f"rounds of {result.rounds.seconds.mean():.1f} s off by {rounds.mean():.0%} (at most {rounds.max():.0%})"
        )


if __name__ == "__main__":
    main()
