"""Large files, read once into a temporary file. Their columns get the types that they would have in memory."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from priorfit.data.columns import Column, Factor
from priorfit.data.frames import Frame
from priorfit.data.large.cells import common_kind, typed_cells
from priorfit.data.large.frames import Columns, LargeFrame, Piece, Split
from priorfit.data.large.spill import Spill, SpilledParts, reader, reclaim
from priorfit.data.large.stored import Batch, Stored
from priorfit.data.reading.cells import TextColumn
from priorfit.data.reading.numerals import narrowed
from priorfit.data.reading.options import Options
from priorfit.data.reading.source import Source
from priorfit.data.reading.table import FileFrame, are_alike

R = TypeVar("R")

_FEWEST_CELLS = 200_000  # of a part


class SpilledFrame(FileFrame, LargeFrame):
    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        files = [source.file for source in sources]

        def check() -> None:
            for file in files:
                file.require_unchanged()

        reclaim()
        self._check, self._spill = check, Spill()
        self._batches: dict[tuple[int, bool], list[list[Batch]]] = {}  # by position and whether as text; then by file
        self._stored: dict[tuple[str, str, tuple[Any, ...]], Stored] = {}
        super().__init__(sources, options)

    def text(self, name: str, levels: Sequence[Any] = ()) -> Factor:
        return self._whole(self.stored(name, "text", levels))  # type: ignore[return-value]

    def labels(self, name: str) -> Column:
        return self._whole(self.stored(name, "labels"))

    def original(self, column: str | int) -> Factor:
        return self._whole(self.cells(self._position(column)))  # type: ignore[return-value]

    def split(self, names: Collection[str], labels: Collection[str], beside: Mapping[str, Any]) -> Split:
        self._fetch_cells([self._position(name) for name in names], as_text=False)
        self._fetch_cells([self._position(name) for name in labels], not self._sources[0].declares_types)
        typed, as_labels = {name: self.stored(name) for name in names}, {n: self.stored(n, "labels") for n in labels}
        header, spans = self.header, self._spans([*typed.values(), *as_labels.values()])

        def load(span: slice) -> Piece:
            read = reader()
            own = [{name: column.rows(span, read) for name, column in kind.items()} for kind in (typed, as_labels)]
            return Piece(Columns(header, own[0], own[1], span.stop - span.start), {})

        return Split(SpilledParts(spans, self._check, load), [span.stop - span.start for span in spans])

    def each_piece(self, function: Callable[[Frame, int], R]) -> Iterator[R]:
        for span in self._spans([self._loaded(key) for key in self._batches]):
            self._check()
            yield function(_Window(self, span), span.start)

    def stored(self, name: str, how: str = "typed", levels: Sequence[Any] = ()) -> Stored:
        """Return a column as the method of `TextColumn` of that name reads it."""
        if how == "labels" and self._sources[0].declares_types:
            how = "typed"
        if (key := (name, how, tuple(levels))) not in self._stored:
            rule: Callable[[TextColumn], Column] = TextColumn.labels if how == "labels" else lambda c: c.text(levels)
            self._stored[key] = self._plain_or_typed(name) if how == "typed" else self._by_rule(name, rule)
        return self._stored[key]

    def cells(self, position: int, others: bool = False) -> Stored:
        """Return a column's text. A caller who will want the `others` too gets them in the same pass."""
        self._fetch_cells(range(len(self.header)) if others else [position], as_text=True)
        return self._loaded((position, True))

    def _column(self, name: str) -> Column:
        return self._whole(self.stored(name))

    def _whole(self, column: Stored) -> Column:
        return column.rows(slice(0, self.length))

    def _plain_or_typed(self, name: str) -> Stored:
        position = self._usable_position(name)
        if order := self._declared_order(position):
            return self._by_rule(name, lambda cells: order.applied_to(cells.text(order.levels)))
        self._fetch_cells([position], as_text=False)
        plain = self._loaded((position, False))
        empties = [batch.empty for batch in plain.batches if batch.empty is not None]
        if len(empties) == len(plain.batches) and are_alike(empties):
            return replace(plain, kind=common_kind(empties))
        return self._by_rule(name, TextColumn.typed)

    def _by_rule(self, name: str, rule: Callable[[TextColumn], Column]) -> Stored:
        def read(cells: Factor, locate: Callable[[int], int]) -> Column:
            settings = self._options, self._conventions, self._notes
            return rule(TextColumn(name, cells, lambda row: self.locate(locate(row)), *settings))

        return typed_cells(self.cells(self._position(name)), read, name, self.locate)

    def _first_load(self, columns: Sequence[int]) -> list[int]:
        self._fetch_cells(columns, as_text=False)
        return [sum(batch.length for batch in batches) for batches in self._batches[columns[0], False]]

    def _fetch_cells(self, columns: Collection[int], as_text: bool) -> None:
        """Read, in one pass, those of these columns that have not been read."""
        if not (columns := [k for k in dict.fromkeys(columns) if (k, as_text) not in self._batches]):
            return
        self._check()
        by_file, decimal = [], self._conventions.plain_decimal
        for source, positions in zip(self._sources, self._positions, strict=True):
            own, own_text = (
                [positions[k] for k in columns],
                {positions[k] for k in (columns if as_text else self._as_text)},
            )
            by_file.append(source.batches(own, own_text, decimal, self._keep))
        self._check()
        for j, position in enumerate(columns):
            self._batches[position, as_text] = batches = [[batch[j] for batch in file] for file in by_file]
            if all(batch.empty is None for file in batches for batch in file):
                self._batches[position, True] = batches

    def _keep(self, columns: list[Column]) -> list[Batch]:
        if not self._sources[0].declares_types:
            columns = [
                c if isinstance(c, Factor) or c.dtype != float or c.dtype.metadata else narrowed(c) for c in columns
            ]
        return [Batch.of(column, self._spill) for column in columns]

    def _loaded(self, key: tuple[int, bool]) -> Stored:
        """Join the files' batches, without any row of totals."""
        batches = []
        for own, left in zip(self._batches[key], self._lengths, strict=True):
            for batch in own:
                batches.append(batch._replace(length=min(batch.length, left)))
                left -= batches[-1].length
        return Stored([batch for batch in batches if batch.length])

    def _spans(self, columns: Sequence[Stored]) -> list[slice]:
        """Cut the rows where the most finely cut column is, but join the batches of small files."""
        starts = max(columns, key=lambda column: len(column.batches)).starts
        fewest, cuts = min(_FEWEST_CELLS // len(columns), self.length // 4), [0]
        for start in starts[1:]:
            if start - cuts[-1] >= fewest or start == self.length:
                cuts.append(start)
        return list(map(slice, cuts, cuts[1:]))


class _Window(Frame):
    """Some rows of a large table, with the types and the levels of the whole."""

    def __init__(self, whole: SpilledFrame, span: slice) -> None:
        super().__init__(whole.header, lambda name: whole.stored(name).rows(span), span.stop - span.start)
        self._whole, self._span = whole, span

    def text(self, name: str, levels: Sequence[Any] = ()) -> Factor:
        return self._whole.stored(name, "text", levels).rows(self._span)  # type: ignore[return-value]

    def labels(self, name: str) -> Column:
        return self._whole.stored(name, "labels").rows(self._span)

    def original(self, column: str | int) -> Factor:
        return self._whole.cells(self._position(column), others=True).rows(self._span)  # type: ignore[return-value]

    def locate(self, row: int) -> str:
        return self._whole.locate(self._span.start + row)
