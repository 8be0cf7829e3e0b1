"""The experiments of Nagel (2013): centroid decomposition with and without segmentation.

These use the bare algorithms, without the ties to a gap's edges that `cd` and `cd-segmented` add.
The paper does not give its lengths or parameters, so the shapes can agree but not the digits.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gapmend.engine.recovery.classic.cd_segmented import MIN_SIZE, SENSITIVITY
from gapmend.engine.recovery.classic.centroid import recover
from gapmend.engine.recovery.classic.segmentation import correlation, gap_segment, running_sums
from gapmend.engine.similarity.pairs import measure_window
from gapmend.engine.similarity.ranking import best_references
from gapmend.engine.table import Table
from gapmend.models.arrays import Floats

# Four periods of a sine at one tick a degree, and a sixth of a period missing.
DEGREES = np.arange(4 * 360)
BLOCKS = {"at a peak": slice(780, 841), "between peaks": slice(690, 751)}
FREQUENCIES = (0.5, 1.5, 2.0)
PHASES = (60, 70, 80, 90, 240)
_RIVER_LENGTHS = (6, 48, 336)
_RIVER_BLOCKS = 10  # of each length in each river


@dataclass(frozen=True)
class Outcome:
    """One block recovered. `mse` is over the block, and `rho` is an absolute correlation."""

    values: Floats
    mse: float
    rho: float


def recover_block(truth: Floats, block: slice) -> tuple[Outcome, Outcome]:
    """Hide a block in column 0 and recover it at rank 1: from all rows, and from its segment."""
    known = np.delete(truth, block, axis=0)

    def outcome(first: int, stop: int, rho: float) -> Outcome:
        matrix = truth[first : stop + block.stop - block.start].T.copy()
        hidden = matrix[0, block.start - first : block.stop - first]
        hidden[:] = np.nan
        recover(matrix, rank=1)
        return Outcome(hidden, float(np.mean((hidden - truth[block, 0]) ** 2)), rho)

    whole = outcome(0, len(known), correlation(running_sums(known), 0, len(known)))
    return whole, outcome(*gap_segment(known, block.start, MIN_SIZE, SENSITIVITY))


def sines(frequency: float = 1, phase: float = 0) -> Floats:
    return np.sin(np.radians(np.column_stack([DEGREES, frequency * DEGREES + phase])))


def river_outcomes(rivers: Table, length: int) -> list[tuple[Outcome, Outcome]]:
    """Blocks in each standardised river, recovered from its three best references by PCC."""
    values = (rivers.values - np.nanmean(rivers.values, axis=0)) / np.nanstd(rivers.values, axis=0)
    references = best_references(measure_window(values, None, False, None), "pcc", 3)
    random, outcomes = np.random.default_rng(length), []
    for base, ranked in enumerate(references):
        truth = values[~np.isnan(values[:, base])][:, [base, *ranked[ranked >= 0]]]
        for start in random.integers(1, len(truth) - length - 1, _RIVER_BLOCKS).tolist():
            outcomes.append(recover_block(truth, slice(start, start + length)))
    return outcomes


def run(rivers: Table | None, images: Path | None) -> None:
    """Print the tables in Markdown, and save the figures into `images`."""
    errors = [recover_block(sines(), block)[0].mse for block in BLOCKS.values()]
    print(f"An identical reference: MSE at most {max(errors):.0e}.\n")
    references = {f"frequency x {f:g}": sines(frequency=f) for f in FREQUENCIES}
    references |= {f"shifted {phase}°": sines(phase=phase) for phase in PHASES}
    _print_table(
        ["Reference", "Block", "MSE, whole", "PCC, whole", "MSE, segment", "PCC, segment"],
        (
            [
                name,
                place,
                *(f"{x:.3f}" for o in recover_block(truth, block) for x in (o.mse, o.rho)),
            ]
            for place, block in BLOCKS.items()
            for name, truth in references.items()
        ),
    )
    for place, block in BLOCKS.items():
        outcomes = [recover_block(sines(phase=phase), block) for phase in range(10, 360, 10)]
        whole, segment = _errors(outcomes).mean(axis=0)
        print(f"Shifts of 10° to 350°, {place}: mean MSE {whole:.3f}, segmented {segment:.3f}.\n")
    if rivers is not None:
        _print_table(
            [
                "Block (ticks)", "MSE, whole", "MSE, segment", "Segment is better",
                "Correlation of gain in PCC with gain in MSE",
            ],
            (_river_row(rivers, length) for length in _RIVER_LENGTHS),
        )  # fmt: skip
    if images is not None:
        _draw(images)


def _errors(outcomes: list[tuple[Outcome, Outcome]]) -> Floats:
    return np.array([(whole.mse, segment.mse) for whole, segment in outcomes])


def _river_row(rivers: Table, length: int) -> list[str]:
    outcomes = river_outcomes(rivers, length)
    errors = _errors(outcomes)
    gain = errors[:, 0] - errors[:, 1]
    relation = np.corrcoef([segment.rho - whole.rho for whole, segment in outcomes], gain)[0, 1]
    means = (f"{mse:.3f}" for mse in errors.mean(axis=0))
    return [str(length), *means, f"{(gain > 0).sum()} of {len(gain)}", f"{relation:.2f}"]


def _print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def _draw(images: Path) -> None:
    from gapmend.pictures.style import BLUE, GREY, INK, ORANGE, picture

    labels, colours = ("whole series", "segment"), (BLUE, ORANGE)
    with picture(images / "recovery-examples.png", (8, 3.6), dpi=100) as figure:
        panels = figure.subplots(2, len(FREQUENCIES), sharex=True, sharey=True)
        for row, (place, block) in zip(panels, BLOCKS.items(), strict=True):
            for axes, frequency in zip(row, FREQUENCIES, strict=True):
                truth = sines(frequency)
                axes.plot(DEGREES, truth[:, 0], color=INK, lw=0.9, label="true base")
                axes.plot(DEGREES, truth[:, 1], color=GREY, lw=0.9, ls=":", label="reference")
                outcomes = recover_block(truth, block)
                for outcome, label, colour in zip(outcomes, labels, colours, strict=True):
                    axes.plot(DEGREES[block], outcome.values, color=colour, lw=2, label=label)
                axes.set(xlim=(600, 940), title=f"frequency x {frequency:g}, {place}")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)

    frequencies, phases = np.arange(0.25, 3.01, 0.05), np.arange(0, 361, 10)
    sweeps = {
        "frequency of the reference": (frequencies, [sines(frequency=f) for f in frequencies]),
        "shift of the reference (°)": (phases, [sines(phase=phase) for phase in phases]),
    }
    with picture(images / "recovery-errors.png", (8, 4), dpi=100) as figure:
        panels = figure.subplots(2, 2, sharex="col", sharey="row")
        for row, (place, block) in zip(panels, BLOCKS.items(), strict=True):
            for axes, (varied, (settings, truths)) in zip(row, sweeps.items(), strict=True):
                errors = _errors([recover_block(truth, block) for truth in truths])
                for column, label, colour in zip(errors.T, labels, colours, strict=True):
                    axes.plot(settings, column, color=colour, label=label)
                axes.set(title=f"block {place}", xlabel=varied, ylabel="MSE")
                axes.label_outer()
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
