"""The prior on each reported column, built only for the columns that are asked about."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from priorfit.design.layout import Layout
from priorfit.errors import unknown_name
from priorfit.objective.assignment import Group
from priorfit.priors import Flat, Prior


class PriorsInForce(Mapping[str, Prior]):
    def __init__(self, groups: Sequence[Group], layout: Layout) -> None:
        self._groups, self._layout = groups, layout
        size = max([layout.width, *(group.positions.max() + 1 for group in groups)])
        self._group, self._index = np.full(size, -1), np.zeros(size, dtype=int)
        for number, group in enumerate(groups):
            self._group[group.positions], self._index[group.positions] = number, np.arange(len(group.positions))

    def __getitem__(self, name: str) -> Prior:
        if name not in self._layout.positions:
            raise KeyError(str(unknown_name("column", name, self._layout.names)))
        position = self._layout.positions[name]
        if self._group[position] < 0:
            return Flat()
        prior = self._groups[self._group[position]].prior
        assert isinstance(prior, Prior)
        values = {field.name: getattr(prior, field.name) for field in fields(prior)}
        own: Any = {key: value[self._index[position]] for key, value in values.items() if isinstance(value, tuple)}
        return replace(prior, **own) if own else prior

    def __contains__(self, name: object) -> bool:
        return name in self._layout.positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.names)

    def __len__(self) -> int:
        return self._layout.width

    def __repr__(self) -> str:
        return repr(dict(self))
