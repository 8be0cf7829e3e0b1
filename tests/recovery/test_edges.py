import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gapmend.engine.recovery.edges import edge_rows
from gapmend.engine.recovery.method import Blocks

cells = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 11), st.integers(1, 12)), max_size=15)


@given(st.lists(st.booleans(), min_size=24, max_size=24), cells, st.booleans())
def test_edges_equal_a_plain_search_in_any_order(present, cells, ordered):
    values = np.where(np.reshape(present, (12, 2)), 1.0, np.nan)
    series, rows, horizon = (
        np.array(sorted(cells) if ordered else cells, int).reshape(-1, 3).T.copy()
    )
    left, right = edge_rows(values, rows, series, horizon)
    for cell, row in enumerate(rows):
        readings = np.flatnonzero(values[:, series[cell]] == 1)
        assert left[cell] == max(readings[readings < row], default=-1)
        assert right[cell] == min(
            readings[(readings > row) & (readings < horizon[cell])], default=-1
        )


@given(st.lists(st.integers(1, 9), max_size=10), st.integers(1, 12))
def test_batches_cover_every_cell_once(lengths, size):
    start = np.arange(len(lengths)) * 10
    blocks = Blocks(start % 3, start, start + np.array(lengths, int))
    rows, covered = blocks.cells()[0], []
    for batch, cells in blocks.batches(size):
        assert blocks[batch].cells()[0].tolist() == rows[cells].tolist()
        covered += rows[cells].tolist()
    assert covered == [first + i for first, n in zip(start, lengths, strict=True) for i in range(n)]
