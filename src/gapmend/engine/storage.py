"""A network as named parts of bytes, of which a checkpoint writes only those that changed."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from gapmend.engine.grid import Grid
from gapmend.engine.mending.mender import Mender
from gapmend.engine.mending.ranker import Coverage, Ranker
from gapmend.engine.mending.tracks import TRACK
from gapmend.engine.mending.window import CHUNK, pick_columns, positions
from gapmend.engine.ordering.roster import Roster
from gapmend.engine.ordering.sequencer import Sequencer, Timing
from gapmend.engine.ordering.sources import Source, Sources
from gapmend.engine.ordering.steps import Refiner
from gapmend.engine.ordering.strays import Strays
from gapmend.engine.ordering.waiting import Batch
from gapmend.engine.output import Outbox
from gapmend.engine.packing import pack, unpack
from gapmend.engine.recovery.recovery import Recovery
from gapmend.models.arrays import Arrays
from gapmend.models.errors import GapmendError
from gapmend.models.settings import network_settings, to_plain

# The sums for all pairs are large, so they are written by readings consumed, at this rate.
_PAIR_BYTES_PER_READING = 12
# Larger sums are rebuilt from the window faster than they are recovered from a changelog.
_LARGEST_STORED_PAIRS = 512 << 20
_LARGEST_SHARED_ARRAY = 2048


class Storage:
    """Remembers which parts exist in the store."""

    def __init__(self) -> None:
        self.readings_since_pairs = 0
        self._stored: set[str] = set()
        self._pair_names: list[str] = []
        self._large_arrays: dict[str, bytes] = {}  # the model's, as they were last written

    def save(self, sequencer: Sequencer) -> dict[str, bytes | None]:
        feeder = sequencer.feeder
        waiting = {f"waiting/{number}": batch for number, batch in feeder.waiting.batches.items()}
        parts: dict[str, bytes | None] = {
            name: pack(batch) for name, batch in waiting.items() if name not in self._stored
        }
        needed = {"head", *waiting}
        if (mender := feeder.mender) is not None:
            parts |= self._changed_parts(mender)
            needed |= {"model", *(f"window/{chunk}" for chunk in _chunks(mender))}
            needed |= {f"model/{key}" for key in self._large_arrays}
            needed |= {f"pairs/{name}" for name in self._pair_names}
        parts["head"] = pack(self._head(sequencer))
        parts |= dict.fromkeys(sorted(self._stored - needed))
        self._stored = needed
        return parts

    def load(self, parts: Mapping[str, bytes]) -> Sequencer:
        def read(name: str) -> Any:
            if name not in parts:
                raise GapmendError(f"stored state is damaged: its part `{name}` is missing")
            return unpack(parts[name])

        head = read("head")
        outbox = Outbox(head["network"], head["revision"])
        sequencer = Sequencer(network_settings(head["settings"]), outbox)
        known = {name: Source(**source) for name, source in head["sources"].pop("known").items()}
        sequencer.sources = Sources(known, **head["sources"])
        timing = sequencer.timing = Timing(**head["timing"])
        timing.unsourced = Source(**head["timing"]["unsourced"])
        sequencer.strays = Strays(**head["strays"])
        feeder = sequencer.feeder
        feeder.roster, feeder.refiner = Roster(**head["roster"]), Refiner(**head["refiner"])
        feeder.counts = head["counts"]
        for number, consumed in head["waiting"]:
            feeder.waiting.put(number, Batch(**read(f"waiting/{number}")), consumed)
        feeder.waiting.next_number = head["next_waiting"]
        self._stored, self._pair_names = set(parts), head["pair_names"]
        self.readings_since_pairs = head["readings_since_pairs"]
        if (saved := head["mender"]) is not None:
            feeder.mender = Mender(
                sequencer.settings, Grid(**saved["grid"]), saved["first"], outbox
            )
            self._load_window(feeder.mender, saved, read)
            feeder.mender.ledger.recovery.load(self._load_model(parts, read))
            self._load_pairs(feeder.mender, Coverage(**saved["pairs"]), read)
        return sequencer

    def _head(self, sequencer: Sequencer) -> dict[str, Any]:
        feeder, mender = sequencer.feeder, sequencer.feeder.mender
        return {
            "network": feeder.outbox.network,
            "revision": feeder.outbox.revision,
            "settings": to_plain(sequencer.settings),
            "sources": sequencer.sources,
            "timing": sequencer.timing,
            "strays": sequencer.strays,
            "roster": feeder.roster,
            "refiner": feeder.refiner,
            "counts": feeder.counts,
            "waiting": list(feeder.waiting.consumed.items()),
            "next_waiting": feeder.waiting.next_number,
            "pair_names": self._pair_names,
            "readings_since_pairs": self.readings_since_pairs,
            "mender": mender
            and {
                "grid": mender.grid,
                "names": mender.window.names,
                "first": mender.window.first,
                "stop": mender.window.stop,
                "tracks": mender.ledger.tracks.view("<i8"),
                "rhythms": mender.ledger.rhythms,
                "lesson_at": mender.lesson_at,
                "unranked": mender.unranked,
                "pairs": mender.ranker.stored,
            },
        }

    def _changed_parts(self, mender: Mender) -> Iterator[tuple[str, bytes]]:
        window, ranker = mender.window, mender.ranker
        if window.unsaved or "model" not in self._stored:
            yield from self._changed_model(mender.ledger.recovery.save())
        for chunk in sorted(window.unsaved):
            if chunk >= window.first // CHUNK:
                estimates = mender.ledger.archive.save_chunk(chunk)
                yield f"window/{chunk}", pack(window.save_chunk(chunk) | {"estimates": estimates})
        window.unsaved.clear()

        if ranker.stored.stop <= window.first:
            ranker.stored = Coverage()
        if not len(ranker.stored):
            self._pair_names = []
        affordable = min(self.readings_since_pairs * _PAIR_BYTES_PER_READING, _LARGEST_STORED_PAIRS)
        if len(ranker.counted) and ranker.pairs.nbytes <= affordable:
            mender.similarities()
            for name, sums in zip(window.names, ranker.pairs.save(), strict=True):
                yield f"pairs/{name}", pack(sums)
            ranker.stored, self._pair_names = deepcopy(ranker.counted), window.names
            self.readings_since_pairs = 0

    def _changed_model(self, arrays: Arrays) -> Iterator[tuple[str, bytes]]:
        """Most large arrays change only in a lesson, so each is a part of its own."""
        large = {key: pack(x) for key, x in arrays.items() if x.nbytes > _LARGEST_SHARED_ARRAY}
        for key, packed in large.items():
            if self._large_arrays.get(key) != packed:
                yield f"model/{key}", packed
        self._large_arrays = large
        yield "model", pack(arrays | dict.fromkeys(large))

    def _load_model(self, parts: Mapping[str, bytes], read: Any) -> Arrays:
        arrays: Arrays = read("model")
        for key in [key for key, array in arrays.items() if array is None]:
            arrays[key], self._large_arrays[key] = read(f"model/{key}"), parts[f"model/{key}"]
        return arrays

    @staticmethod
    def _load_window(mender: Mender, saved: dict[str, Any], read: Any) -> None:
        ledger, window, names = mender.ledger, mender.window, saved["names"]
        mender.lesson_at, mender.unranked = saved["lesson_at"], saved["unranked"]
        ledger.tracks, ledger.rhythms = saved["tracks"].view(TRACK), saved["rhythms"]
        ledger.recovery = Recovery(ledger.settings, ledger.grid.step_ms, len(names))
        window.reindex(names, positions(names, []))
        window.make_room_to_load(saved["stop"])
        for chunk in _chunks(mender):
            cells = read(f"window/{chunk}")
            old = None if cells["names"] == names else positions(names, cells["names"])
            window.load_chunk(chunk, cells, old)
            ledger.archive.load_chunk(chunk, cells["estimates"], old)

    def _load_pairs(self, mender: Mender, stored: Coverage, read: Any) -> None:
        """Takes out the rows that have expired since; the next ranking adds the new ones."""
        settings, window = mender.ledger.settings, mender.window
        ranker = mender.ranker = Ranker(settings, len(self._pair_names))
        if self._pair_names:
            ranker.pairs.load([read(f"pairs/{name}") for name in self._pair_names])
        ranker.pairs.reindex(positions(window.names, self._pair_names))
        ranker.stored, ranker.counted = stored, deepcopy(stored)
        for chunk in _chunks(mender):
            if chunk * CHUNK < window.first:
                cells = read(f"window/{chunk}")
                rows = pick_columns(cells["observed"], positions(window.names, cells["names"]))
                ranker.uncount(rows[: window.first - chunk * CHUNK], chunk * CHUNK)


def _chunks(mender: Mender) -> range:
    """The window's, and the expired ones that the stored sums still count."""
    window, stored = mender.window, mender.ranker.stored
    if not len(window):
        return range(0)
    first = min(window.first, stored.first) if len(stored) else window.first
    return range(first // CHUNK, (window.stop - 1) // CHUNK + 1)
