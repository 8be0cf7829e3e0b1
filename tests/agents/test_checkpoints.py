from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapmend.agents import checkpoints
from gapmend.agents.checkpoints import CHUNK_BYTES, MANIFEST, Checkpoint, DamagedError
from gapmend.agents.log_format import Configure
from gapmend.models.errors import GapmendError

NETWORKS = st.sampled_from(["a", "b", 'a","head'])
CONTENTS = st.none() | st.builds(
    lambda byte, size: bytes([byte]) * size,
    st.integers(0, 255),
    st.sampled_from([0, 1, CHUNK_BYTES, CHUNK_BYTES + 1]),
)
CHANGES = st.dictionaries(NETWORKS, st.dictionaries(st.sampled_from(["head", "pairs/é"]), CONTENTS))


def write(table, checkpoint, changes, reset=frozenset(), position=1):
    checkpoint, writes = checkpoint.advance(
        position, Configure({"top": 3}), deepcopy(changes), reset
    )
    assert writes[-1][0] == MANIFEST
    for key, value in writes:
        if value is None:
            del table[key]
        else:
            assert len(value) <= CHUNK_BYTES
            table[key] = value
    return checkpoint


def read(table):
    stored = dict(table)
    checkpoint = Checkpoint.take(stored)
    state = {name: checkpoint.take_parts(stored, name) for name in checkpoint.seals}
    assert not stored, "nothing may be left behind"
    return checkpoint, state


@given(st.lists(st.tuples(CHANGES, st.sets(NETWORKS)), max_size=5))
def test_the_table_holds_exactly_the_parts_that_were_saved(steps):
    table, checkpoint, expected = {}, Checkpoint(), {}
    for position, (changes, reset) in enumerate(steps):
        written = write(table, checkpoint, changes, reset, position)
        expected = {name: parts for name, parts in expected.items() if name not in reset}
        for name, parts in changes.items():
            merged = expected.get(name, {}) | parts
            expected[name] = {part: data for part, data in merged.items() if data is not None}
        checkpoint, state = read(table)
        assert (checkpoint, state) == (written, expected)


def test_any_missing_changed_or_stale_record_is_noticed():
    table = {}
    first = write(table, Checkpoint(), {"n": {"head": b"old", "window/0": b"1" * 2 * CHUNK_BYTES}})
    old = dict(table)
    write(table, first, {"n": {"head": b"new", "window/0": b"2" * 2 * CHUNK_BYTES}}, position=2)
    for key, value in table.items():
        flipped = bytes([value[0] ^ 1]) + value[1:]
        without = {other: data for other, data in table.items() if other != key}
        for damaged in (without, *(table | {key: bad} for bad in (flipped, value[:-1], old[key]))):
            with pytest.raises(DamagedError):
                read(damaged)


def test_newer_state_is_refused(monkeypatch):
    table = {}
    with monkeypatch.context() as newer:
        newer.setattr(checkpoints, "VERSION", 2)
        write(table, Checkpoint(), {"n": {"head": b"x"}})
    with pytest.raises(GapmendError, match="has format 2, and this gapmend reads format 1"):
        read(table)
