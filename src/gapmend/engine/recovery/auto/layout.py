"""Which series are modelled together. A large network is cut into overlapping groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gapmend.engine.compiled import kernel
from gapmend.engine.recovery.auto.kinds import Coding
from gapmend.engine.recovery.auto.model import GUESS_WIDTH, Model
from gapmend.engine.recovery.method import NAMED_REFERENCES, Rank
from gapmend.engine.similarity.result import Similarities
from gapmend.models.arrays import Bools, Floats, Ints
from gapmend.models.network_settings import Kind

# Up to this many series, every one is a candidate reference for every other.
_LARGEST_WHOLE = 160
# Beyond it, a group estimates its core, with the help of the core's best-ranked references.
_LARGEST_CORE = 80
_GROUP_SIZE = 128


def varied(values: Floats) -> Bools:
    """The series that can be modelled: those with two different readings."""
    lowest, highest = (f.reduce(values, axis=0, initial=np.nan) for f in (np.fmin, np.fmax))
    varies: Bools = lowest < highest
    return varies


@dataclass(frozen=True)
class Layout:
    """Each group has one model for each channel of the coding, numbered in that order."""

    coding: Coding
    groups: Ints  # [group, member]: series
    home: Ints  # [series]: the group that estimates it, or -1

    @classmethod
    def plan(cls, kind: Kind, values: Floats, rank: Rank) -> "Layout":
        usable = np.flatnonzero(varied(values))
        coding, home = Coding.choose(kind, values[:, usable]), np.full(values.shape[1], -1)
        if len(usable) <= _LARGEST_WHOLE:
            home[usable] = 0
            return cls(coding, usable[None][: len(usable)], home)
        nearness, groups = _nearness(rank(), usable), []
        for index, core in enumerate(_cores(nearness, np.arange(len(usable)))):
            home[usable[core]] = index
            wanted = nearness[core].sum(axis=0)
            wanted[core] = np.inf
            groups.append(np.sort(usable[np.argsort(-wanted, kind="stable")[:_GROUP_SIZE]]))
        return cls(coding, np.array(groups), home)

    @cached_property
    def place(self) -> Ints:
        """[series]: its column in its home group."""
        place = np.zeros(len(self.home), np.int64)
        for index, members in enumerate(self.groups):
            at_home = np.append(self.home, -1)[members] == index
            place[members[at_home]] = np.flatnonzero(at_home)
        return place

    @property
    def model_count(self) -> int:
        return len(self.groups) * self.coding.channel_count

    def inputs(self, model: int, values: Floats) -> Floats:
        """What a model sees of these rows. A member that has left the network is missing."""
        group, channel = divmod(model, self.coding.channel_count)
        members = self.groups[group]
        taken = values.take(members, axis=1)
        taken[:, members < 0] = np.nan
        return self.coding.channel(taken, channel)

    def guess(self, series: Ints, ask: Callable[[int, Ints], Floats], all_models: bool) -> Floats:
        """Ask each model for its cells, given by their indices. NaN for series without a home."""
        count, homes = self.coding.channel_count, self.home[series]
        channels = np.full((count, len(series), GUESS_WIDTH), np.nan)
        for group in range(len(self.groups)):
            cells = np.flatnonzero(homes == group)
            for channel in range(count if all_models or len(cells) else 0):
                channels[channel, cells] = ask(group * count + channel, cells)
        return self.coding.join(channels)

    def references(self, models: list[Model]) -> Ints:
        """[series, reference]: the most important first, padded with -1."""
        width = max((model.regression.references.shape[1] for model in models), default=0)
        references = np.full((len(self.home), width), -1)
        for index, model in enumerate(models[:: self.coding.channel_count]):
            series = np.flatnonzero(self.home == index)
            references[series] = self.groups[index][model.regression.references[self.place[series]]]
        return references

    def reindexed(self, old: Ints) -> "Layout":
        new = np.full(len(self.home) + 1, -1)
        new[old[old >= 0]] = np.flatnonzero(old >= 0)
        return Layout(self.coding, new[self.groups], np.append(self.home, -1)[old])


@kernel
def name_references(
    values: Floats, references: Ints, rows: Ints, series: Ints, named: NDArray[np.int16]
) -> None:
    """Write each cell's most important references among those that have a reading in its row."""
    for cell in range(len(rows)):
        count = 0
        for reference in references[series[cell]]:
            if reference >= 0 and not np.isnan(values[rows[cell], reference]):
                named[cell, count] = reference
                count += 1
                if count == NAMED_REFERENCES:
                    break


def _nearness(similarities: Similarities, usable: Ints) -> Floats:
    """[base, reference]: high where either ranking puts the reference near the top."""
    nearness = np.zeros((len(usable), len(usable)))
    for scores in (-np.abs(similarities.pcc), similarities.cms):
        scores = scores[np.ix_(usable, usable)]
        places = np.argsort(np.argsort(scores, axis=1, kind="stable"), axis=1)
        nearness += np.where(np.isnan(scores), 0, 1 / (2 + places) ** 1.5)
    return nearness


def _cores(nearness: Floats, members: Ints) -> Iterator[Ints]:
    """Cut where few series are parted from their best references: spectral bisection."""
    count = -(-len(members) // _LARGEST_CORE)
    if count == 1:
        yield members
        return
    links = nearness[np.ix_(members, members)]
    links = links + links.T + 1e-6
    scale = links.sum(axis=1) ** -0.5
    side = np.linalg.eigh(links * scale * scale[:, None])[1][:, -2] * scale
    members, cut = members[np.argsort(side, kind="stable")], len(members) * (count // 2) // count
    yield from _cores(nearness, members[:cut])
    yield from _cores(nearness, members[cut:])
