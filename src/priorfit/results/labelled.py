"""pandas objects for results. Each is a fresh copy, so that changing one changes no fit."""

from functools import lru_cache
from typing import Any

from priorfit.arrays import Floats


@lru_cache(maxsize=16)
def _index(names: tuple[Any, ...]) -> Any:
    """Building an index takes as long as a small fit does, so fits with the same names share the work."""
    import pandas as pd

    return pd.Index(names)


def labelled_series(values: Floats, names: tuple[Any, ...], name: str) -> Any:
    import pandas as pd

    return pd.Series(values.copy(), _index(names).view(), name=name, copy=False)


def labelled_frame(values: Floats, names: tuple[Any, ...], columns: tuple[str, ...]) -> Any:
    import pandas as pd

    return pd.DataFrame(values, _index(names).view(), _index(columns).view(), copy=True)
