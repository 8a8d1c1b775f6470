"""A path as a record, and the path that a record gives back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from priorfit.results.path import Path
from priorfit.saving.values import Record, attempted, floats, is_available, rowless, texts

if TYPE_CHECKING:
    import pandas as pd


def path_record(path: Path) -> Record:
    params = path.params
    return {
        "kind": "path",
        "family": path._model.training.likelihood.family.name,
        "notes": path.notes,
        "names": list(params.columns),
        "scales": path.scales,
        "deviance": path.deviance.to_numpy(),
        "edf": attempted(lambda: path._edf),
        "estimates": params.to_numpy(),
    }


class SavedPath(Path):
    """A path's tables. The whole fit at a scale needs the rows."""

    _record: Record

    def __init__(self, record: Record) -> None:
        count = len(scales := floats(record["scales"], -1))
        training = rowless(likelihood=rowless(family=rowless(name=record["family"])))
        points = [rowless(deviance=deviance) for deviance in floats(record["deviance"], count)]
        super().__init__(rowless(training=training, scales=scales, points=points, notes=texts(record["notes"])))
        vars(self)["_record"] = record | {"estimates": floats(record["estimates"], count, len(texts(record["names"])))}
        if is_available(record["edf"]):
            vars(self)["_edf"] = floats(record["edf"], count)

    @property
    def params(self) -> pd.DataFrame:
        return self._frame(self._record["estimates"], columns=self._record["names"], copy=True)
