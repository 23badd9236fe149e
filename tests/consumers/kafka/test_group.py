import threading
import time
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from playstyle.consumers.kafka.client.assignor import share_out
from playstyle.consumers.kafka.client.group import Membership
from support.kafka import create_topic
from support.service import wait_for


@settings(derandomize=True, deadline=None)
@given(
    st.integers(0, 12),
    st.dictionaries(st.sampled_from("abcde"), st.sets(st.integers(0, 14)).map(sorted), min_size=1),
)
def test_shares_are_even_and_a_newcomer_moves_only_its_own(count, claimed):
    shares = share_out(count, claimed)
    assert sorted(partition for share in shares.values() for partition in share) == list(range(count))
    assert max(map(len, shares.values())) - min(map(len, shares.values())) <= 1
    after = share_out(count, shares | {"new": []})
    assert all(set(after[member]) <= set(shares[member]) for member in shares)


def test_a_member_that_comes_back_gets_the_shards_on_its_disk():
    shares = share_out(6, {"a": [0, 1, 2], "b": [3, 4, 5], "back": [0, 3]})
    assert shares == {"a": [1, 2], "b": [4, 5], "back": [0, 3]}


def test_a_join_that_the_client_began_and_dropped_is_made_again(kafka_settings):
    create_topic(kafka_settings)
    topics = {kafka_settings.topic: []}
    with closing(Membership(kafka_settings, kafka_settings.prefix, topics, "a", threading.Event())) as member:
        wait_for(lambda: member.poll() or member.assignment)
        first, client = member.assignment, member._consumer
        member.read({first.partitions[0]: 0})
        client._coordinator._assignment_snapshot = {}  # As if metadata had changed just before a poll.
        client.poll(0)
        wait_for(lambda: client._coordinator._assignment_snapshot)
        assert member.assignment is None
        wait_for(lambda: member.poll() or member.assignment, 30)
        assert member.assignment.partitions == first.partitions


def test_members_that_work_between_polls_join_at_the_first_try(kafka_settings):
    create_topic(kafka_settings, partitions=4)

    def member(name):
        topics = {kafka_settings.topic: []}
        return closing(Membership(kafka_settings, kafka_settings.prefix, topics, name, threading.Event()))

    def work_until_each_has(count, *members):
        while not all(each.assignment and len(each.assignment.partitions) == count for each in members):
            for each in members:
                each.poll()
            time.sleep(0.1)
        return {each.assignment.member.generation_id for each in members}

    with member("first") as first:
        assert work_until_each_has(4, first) == {1}
        with member("second") as second:
            assert work_until_each_has(2, first, second) == {2}
