"""Stored state, and settings that change on it."""

import numpy as np
import pytest

from gapmend.engine.network import Network
from gapmend.engine.packing import FORMAT_VERSION
from gapmend.models.errors import GapmendError
from gapmend.models.settings import network_settings
from tests.engine.driver import Driver, at, readings_of, weather


def stored(ticks=300, **keys):
    values = weather(3, ticks)
    values[200:210, 0] = np.nan
    driver = Driver(**keys).run(readings_of(values))
    driver.checkpoint()
    return driver


def test_a_flipped_bit_in_any_part_is_noticed():
    store = stored().store
    for name, packed in store.items():
        damaged = packed[:-1] + bytes([packed[-1] ^ 1])
        with pytest.raises(GapmendError, match="damaged"):
            Network.load(store | {name: damaged})
        with pytest.raises(GapmendError, match="damaged"):
            Network.load({other: store[other] for other in store if other != name})


def test_state_from_a_later_version_is_refused():
    store = stored().store
    newer = store["head"][:4] + bytes([FORMAT_VERSION + 1]) + store["head"][5:]
    with pytest.raises(GapmendError, match="upgrade gapmend"):
        Network.load(store | {"head": newer})


def test_state_stays_flat_and_checkpoints_cost_little():
    values = weather(8, 10_000)
    driver = Driver(window=1000, step="10min").run()
    sizes, written, pair_sums = [], 0, False
    for start in range(0, 10_000, 10):
        driver.send(readings_of(values[start : start + 10], start))
        driver.deliver(0)
        if driver.network.checkpoint_due:
            before = dict(driver.store)
            driver.checkpoint()
            written += sum(
                len(new) for name, new in driver.store.items() if before.get(name) != new
            )
            sizes.append(sum(map(len, driver.store.values())))
            pair_sums |= "pairs/A" in driver.store
            if start % 7 == 0:
                driver.crash()
    assert pair_sums
    assert max(sizes[len(sizes) // 2 :]) < 1.2 * max(sizes[: len(sizes) // 3])
    record = b'{"series": "A", "time": "2025-01-01T00:10:00Z", "value": 3.4, "network": "net"}'
    assert written < 3 * len(record) * values.size
    undisturbed = Driver(window=1000).run(readings_of(values[-1500:], 8500))
    assert driver.run().network.rankings() == undisturbed.network.rankings()


def test_a_shorter_window_or_another_width_takes_effect_at_once():
    driver = stored()
    driver.configure(window=50, bucket_width=0.5)
    entry = driver.last("rankings")["B"].cms[0]
    assert (entry.overlap, entry.bucket_width) == (50, 0.5)


def test_a_longer_window_keeps_what_is_there():
    driver = stored(window=200)
    driver.configure(window=1000)
    driver.run(readings_of(weather(3, 400)[300:], 300))
    overlaps = {entry.reference: entry.overlap for entry in driver.last("rankings")["B"].pcc}
    assert overlaps["C"] >= 300
    driver.crash()


@pytest.mark.parametrize("method", ["cd", "tkcm"])
def test_another_method_uses_the_window_that_is_there(method):
    driver = stored()
    driver.configure(method=method)
    values = weather(3, 310)
    values[301, 1] = np.nan
    driver.run(readings_of(values[300:], 300))
    estimate = driver.last("imputations")["B", 301]
    assert (estimate.method, estimate.status) == (method, "final")
    assert estimate.references


def test_a_new_exclusion_reaches_back_into_the_window():
    driver = stored()
    driver.configure(
        exclude=[{"series": "B", "from": "2025-01-01T05:00", "to": "2025-01-01T05:10"}]
    )
    assert ("B", 30, 31, "closed") in driver.gaps()


def test_a_finer_step_keeps_the_window_and_a_coarser_one_is_refused():
    driver = stored()
    with pytest.raises(GapmendError, match="gapmend reset net"):
        driver.network.check_settings(network_settings({"step": "1h"}))
    driver.configure(step="5min")
    driver.run([("B", at(100.5), 1.0), *readings_of(weather(3, 310)[300:], 300)])
    assert driver.gaps() == [("A", 200, 209, "closed")]
    assert driver.network.counts["conflicts"] == 0
    assert driver.last("rankings")["B"].pcc[0].overlap >= 300
    driver.crash()
