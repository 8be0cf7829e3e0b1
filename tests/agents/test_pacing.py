import msgspec
from hypothesis import given
from hypothesis import strategies as st

from gapmend.agents.pacing import Pace

BATCH = 100_000


def test_a_partition_far_ahead_waits_until_the_slower_one_has_caught_up():
    pace = Pace(2)
    for time_ms in range(6):
        assert not pace.paused
        pace.sent("fast", "n", time_ms, BATCH)
        pace.choose(["fast", "slow"], [])
    assert pace.paused == {"fast"}
    for time_ms, paused in [(1, {"fast"}), (4, set())]:
        pace.sent("slow", "n", time_ms, BATCH)
        pace.choose(["fast", "slow"], [])
        assert pace.paused == paused


def test_another_workers_partition_holds_back_only_while_it_moves():
    here, there = Pace(2), Pace(2)
    there.sent("slow", "n", 0, 1)
    here.sent("fast", "n", 9, 6 * BATCH)
    here.choose(["fast"], [there.told("slow")])
    assert here.paused == {"fast"}
    here.choose(["fast"], [])
    assert not here.paused


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from("xy"), st.integers(0, 9), st.booleans()),
        min_size=1,
    )
)
def test_whatever_the_stamps_one_source_always_moves(batches):
    pace = Pace(3)
    for source, network, time_ms, c_is_drained in batches:
        behind = list("ab" if c_is_drained else "abc")
        pace.sent(source, network, time_ms, 6 * BATCH)
        pace.choose(behind, [])
        assert pace.paused < set(behind)


def test_what_others_are_told_fits_in_a_commit():
    pace = Pace(1)
    for network in range(1000):
        pace.sent("a", str(network), -8_000_000_000_000, 1)
    assert len(msgspec.json.encode(pace.told("a"))) < 4000
