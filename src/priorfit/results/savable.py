"""Saving, pickling and copying, for every kind of fit."""

import os
from typing import Any, Self


class Savable:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as JSON, without its training rows, for `pf.load`. The file is replaced whole or not at all.

        It works out the intervals and the posterior first, so it takes about as long as a first `summary()`.
        """
        from priorfit.saving import save

        if "_record" not in vars(self):
            self._require_unchanged_rows()
        save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds what a saved model does."""
        from priorfit.saving import record_of, restored

        return restored, (record_of(self),)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def _as_record(self) -> dict[str, Any]:
        raise NotImplementedError

    def _require_unchanged_rows(self) -> None:
        """A pickle goes without what changed rows can no longer give. A file is meant to last, so it must be whole."""
