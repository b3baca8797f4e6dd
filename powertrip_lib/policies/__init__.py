"""Policies: which sites train in the next round. No torch."""

from powertrip_lib.errors import InputError, unknown
from powertrip_lib.policies.base import Policy
from powertrip_lib.policies.centralized import Centralized
from powertrip_lib.policies.fixed_count import AllSites, HighestPower, LowestLatency, Random, Static
from powertrip_lib.policies.fixed_radius import FixedRadius
from powertrip_lib.policies.powertrip import PowerTrip, PowerTripGreedy

POLICIES: dict[str, type[Policy]] = {
    policy.name: policy
    for policy in (
        PowerTrip,
        PowerTripGreedy,
        Static,
        AllSites,
        Random,
        HighestPower,
        LowestLatency,
        FixedRadius,
        Centralized,
    )
}


def as_policy(given: Policy | str) -> Policy:
    """The policy that a label names.

    >>> as_policy("static:k=20")
    Static(k=20, frozen=False)
    """
    if isinstance(given, Policy):
        return given
    if not isinstance(given, str):
        raise InputError(f"{given!r} is not a policy. Give one such as Static(k=20), or 'static:k=20'.")
    name, _, rest = (part.strip() for part in given.partition(":"))
    if name not in POLICIES:
        raise unknown("policy", name, POLICIES)
    options: dict[str, str] = {}
    for option in filter(None, rest.split(",")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals or key in options:
            raise InputError(f"{given}: give each option once, as KEY=VALUE, like static:k=20.")
        options[key] = value
    try:
        return POLICIES[name](**options)
    except InputError as error:
        raise InputError(f"{given}: {error}") from None
