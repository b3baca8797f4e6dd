"""One colour-blind-safe colour (Okabe and Ito's, and some of Tol's) and one title for each policy, everywhere."""

BLUE, SKY, ORANGE, RED, GREEN, PINK, YELLOW = (
    "#0072B2",
    "#56B4E9",
    "#E69F00",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#DDCC77",
)
INDIGO, GREY, LIGHT, INK = "#332288", "#808080", "#CFCFCF", "#222222"
DARK_GREY = "#555555"  # for small text, which must print

_POLICIES = {
    "powertrip": ("PowerTrip", BLUE),
    "powertrip_greedy": ("PowerTrip, one site at a time", SKY),
    "static": ("Static", ORANGE),
    "highest_power": ("Highest power", RED),
    "lowest_latency": ("Lowest latency", INDIGO),
    "random": ("Random", GREY),
    "fixed_radius": ("Fixed radius", PINK),
    "centralized": ("Centralised", GREEN),
    "frontier": ("Frontier", "#117733"),
    "tempo": ("Tempo", "#004488"),
    "best_fixed": ("Best k, steps and protocol", "#997700"),
    "best_steps": ("Best k and steps", "#BB7700"),
    "async_diloco": ("Asynchronous DiLoCo", "#6699CC"),
    "fedbuff": ("FedBuff", "#994455"),
    "fastest": ("Fastest", "#999933"),
    "oort": ("Oort", "#AA4499"),
    "fedcs": ("FedCS", "#44AA99"),
    "fedzero": ("FedZero", "#661100"),
    "all": ("All sites", YELLOW),
}
_DEFAULT_READINGS = ("powertrip:gain=fitted", "powertrip_greedy:gain=stall")


def colour(policy: str) -> str:
    """The colour of a policy's label; users' own policies share one."""
    return _POLICIES.get(policy.split(":")[0], ("", "#882255"))[1]


def title(policy: str) -> str:
    """A policy's label for a reader.

    >>> title("centralized:power=0.25,merged=true")
    'Centralised (power 0.25, merged)'
    """
    name, _, options = policy.partition(":")
    options = "" if policy in _DEFAULT_READINGS else options
    words = options.replace("=true", "").replace(",", ", ").replace("=", " ")
    words = f"k = {words[2:]}" if words.startswith("k ") else words
    return _POLICIES.get(name, (name,))[0] + f" ({words})" * bool(words)
