"""The records of the public output topics. For each key, the highest revision is the truth."""

from typing import ClassVar, Literal

import orjson
from msgspec import Struct

ImputationStatus = Literal["provisional", "final", "retracted", "withdrawn"]


class PccEntry(Struct, gc=False):
    reference: str
    value: float
    overlap: int


class CmsEntry(Struct, gc=False):
    reference: str
    value: float
    overlap: int
    bucket_width: float


class Ranking(Struct, gc=False):
    """A base series' most similar references over the window that ends at `time`."""

    topic: ClassVar[str] = "rankings"

    network: str
    series: str
    time: str
    pcc: list[PccEntry]
    cms: list[CmsEntry]
    revision: int

    def key(self) -> bytes:
        return orjson.dumps((self.network, self.series))


class Imputation(Struct, gc=False, omit_defaults=True):
    """An estimate for one missing reading, with a 90% interval from `lower` to `upper`."""

    topic: ClassVar[str] = "imputations"

    network: str
    series: str
    time: str
    value: float | None
    lower: float | None
    upper: float | None
    status: ImputationStatus
    method: str
    references: list[str]
    revision: int
    reason: str | None = None

    def key(self) -> bytes:
        return orjson.dumps((self.network, self.series, self.time))


class Gap(Struct, gc=False):
    """A block of missing ticks, from `start` to `end`. `reason` says why values were withheld."""

    topic: ClassVar[str] = "gaps"

    network: str
    series: str
    start: str
    end: str
    ticks: int
    status: Literal["open", "closed", "withdrawn"]
    reason: str | None
    revision: int

    def key(self) -> bytes:
        return orjson.dumps((self.network, self.series, self.start))


class Completed(Struct, gc=False, omit_defaults=True):
    """One tick of one series, whether observed or not."""

    topic: ClassVar[str] = "completed"

    network: str
    series: str
    time: str
    value: float | None
    status: Literal["observed", "estimated", "withheld"]
    revision: int
    lower: float | None = None
    upper: float | None = None
    reason: str | None = None

    def key(self) -> bytes:
        return orjson.dumps((self.network, self.series, self.time))


Record = Ranking | Imputation | Gap | Completed
