"""A fit whose names would be mathematics to Matplotlib and markup to a browser."""

import numpy as np

import priorfit as pf

LONG = "a_column_as_exported_from_the_warehouse_" * 3 + "end"
SCRIPT = "<script>document.title='ran'</script>"
LEVELS = ["!", "$a_^$", SCRIPT, '"><img src=x onerror=alert(1)>', "Ελλάδα", "東京"]


def awkward_fit():
    rng = np.random.default_rng(0)
    data = {LONG: rng.normal(size=90), "_g": np.resize(LEVELS, 90), "$x$ <b>": rng.normal(size=90)}
    data["</title> $y$"] = data[LONG] + rng.normal(size=90)
    return pf.glm(f"`</title> $y$` ~ {LONG} + _g + `$x$ <b>`", data, prior=pf.Normal(0, 2), known={"sigma": 1})
