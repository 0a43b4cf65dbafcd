"""How a call ended. It is decided here alone, so the audit, the metrics and the traces agree."""

from dataclasses import dataclass

from regleta import naming
from regleta.calls import Call, Outcome
from regleta.catalogue import Catalogue, View
from regleta.identity.policy import Policy
from regleta.mounts.offer import Kind
from regleta.pipeline.delivery import delivery_of

_EVERYTHING = Policy(["*"])


@dataclass(slots=True)
class Ending:
    name: str
    mount: str | None
    outcome: Outcome
    seconds: float
    exists: bool = True
    """Whether a mount has something of this name. If not, the name is any text that the caller chose."""


def unmatched(call: Call, seconds: float) -> Ending:
    """The agent cannot tell what is forbidden from what is absent, but an admin can."""
    delivery = delivery_of(call)
    catalogue = delivery.view.catalogue
    if hidden := View(catalogue, _EVERYTHING).find(delivery.kind, call.name):
        name, owner = (hidden[0].name, hidden[0].mount) if len(hidden) == 1 else (call.name, None)
        return Ending(name, owner, "denied", seconds)
    if delivery.kind is Kind.TOOL and (withholder := _withholder(catalogue, call.name)):
        return Ending(call.name, withholder, "denied", seconds)
    mount = naming.apparent_mount(call.name, is_uri=delivery.kind.is_uri)
    allowed = delivery.view.permissions.allows_name(mount, call.name, call.name)
    known = mount if mount in catalogue.sections else None
    return Ending(call.name, known, "error" if allowed else "denied", seconds, exists=False)


def _withholder(catalogue: Catalogue, name: str) -> str | None:
    """The mount whose pin withholds a tool of this public or bare name."""
    for mount, section in catalogue.sections.items():
        for own in section.mount.withheld:
            if name in (own, naming.public_name(mount, own, section.max_name_length)):
                return mount
    return None
