"""How a group's leader divides each topic's partitions among the members."""

from collections.abc import Iterable, Mapping
from typing import Any

from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription
from msgspec import json


def share_out(count: int, held: Mapping[str, list[int]]) -> dict[str, list[int]]:
    """Divide `count` partitions evenly among members, moving as few as possible from what they held."""
    free = set(range(count))
    members = sorted(held, key=lambda member: -len(held[member]))
    quotas = {
        member: (count + len(members) - 1 - rank) // len(members) for rank, member in enumerate(members)
    }
    shares: dict[str, list[int]] = {}
    # One that is back with a few shards on its disk chooses before those that looked after them.
    for member in reversed(members):
        shares[member] = [partition for partition in held[member] if partition in free][: quotas[member]]
        free.difference_update(shares[member])
    for member in members:
        shares[member] += [free.pop() for _ in range(quotas[member] - len(shares[member]))]
    return shares


class EvenSticky(AbstractPartitionAssignor):
    """The client's sticky assignors even out the total, and could give one worker all the shards."""

    def __init__(self, wishes: Mapping[str, list[int]]) -> None:
        self._held = dict(wishes)

    @property
    def name(self) -> Any:
        return "playstyle-1"

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolSubscription(0, sorted(topics), json.encode(self._held))

    def on_assignment(self, assignment: Any, generation: int = -1) -> None:
        self._held = {}
        for topic, partition in assignment.partitions():
            self._held.setdefault(topic, []).append(partition)

    def assign(self, cluster: Any, members: list[Any]) -> Any:
        held = {member.member_id: json.decode(member.metadata.user_data) for member in members}
        assigned: dict[str, list[tuple[str, list[int]]]] = {name: [] for name in held}
        for topic in sorted({topic for member in members for topic in member.metadata.topics}):
            readers = [member.member_id for member in members if topic in member.metadata.topics]
            count = len(cluster.partitions_for_topic(topic) or ())
            claims = {name: held[name].get(topic, []) for name in readers}
            for name, share in share_out(count, claims).items():
                assigned[name].append((topic, share))
        return {name: ConsumerProtocolAssignment(0, shares, b"") for name, shares in assigned.items()}
