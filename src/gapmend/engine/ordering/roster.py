"""Every series that has sent readings, and how far each has got."""

from dataclasses import dataclass, field

import numpy as np

from gapmend.engine.mending.tracks import NEVER
from gapmend.models.arrays import Ints
from gapmend.models.limits import MAX_SERIES

# The columns of `Roster.votes`: a series' two latest stamps, the number of its last reading
# among all arrivals, and whether that reading ran ahead of those around it.
LATEST, SECOND, HEARD, DOUBTED = range(4)


@dataclass
class Roster:
    """A series' id is its position here. Ids follow arrival, so no result may depend on them."""

    names: list[str] = field(default_factory=list)
    votes: Ints = field(default_factory=lambda: np.zeros((0, 4), np.int64))
    arrivals: int = 0

    def __post_init__(self) -> None:
        self._ids = {name: i for i, name in enumerate(self.names) if name}

    def enrol(self, names: list[str]) -> Ints:
        """The id of each name, or -1 where the network is full."""
        for name in names:
            if name not in self._ids and len(self._ids) < MAX_SERIES:
                if len(self._ids) == len(self.names):
                    self.names.append("")
                    self.votes = np.concatenate([self.votes, [[NEVER, NEVER, 0, 0]]])
                self._ids[name] = self.names.index("")
                self.names[self._ids[name]] = name
        return self.ids(names)

    def ids(self, names: list[str]) -> Ints:
        return np.array([self._ids.get(name, -1) for name in names], np.int64)

    def has_room(self, names: list[str]) -> bool:
        spare = MAX_SERIES - len(self._ids)
        return len(names) <= spare or len(set(names) - self._ids.keys()) <= spare

    def keep_only(self, ids: Ints) -> None:
        for gone in np.setdiff1d(list(self._ids.values()), ids).tolist():
            del self._ids[self.names[gone]]
            self.names[gone] = ""
            self.votes[gone] = NEVER, NEVER, 0, 0
