"""adelie needs NumPy 1, so it runs in a process of its own, under the interpreter that ADELIE_PYTHON names."""

import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse


def adelie_peer(X, y, family, penalties, tolerances=(1e-7, 1e-9, 1e-11, 1e-13)):
    """Return adelie's calls for a lasso at these penalties on the mean loss, as an entry of `Race.peers`."""
    if not (python := os.environ.get("ADELIE_PYTHON")):
        print("  (adelie is left out: set ADELIE_PYTHON)")
        return {}
    folder = tempfile.TemporaryDirectory()
    place = Path(folder.name)
    sparse.save_npz(place / "X.npz", sparse.csc_matrix(X), False) if sparse.issparse(X) else np.save(place / "X.npy", X)
    np.savez(place / "rest.npz", y=y, penalties=penalties)
    worker = subprocess.Popen([python, __file__, place, family], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(request, _keep=folder):
        pickle.dump(request, worker.stdin)
        worker.stdin.flush()
        pickle.load(worker.stdout)
        return lambda: (ask("save"), np.load(place / "coef.npy"))[1]  # fetched only when accuracy is checked

    return {"adelie": {f"tol={tolerance:g}": partial(ask, tolerance) for tolerance in tolerances}}


def serve(place, family):
    import adelie

    rest, state = np.load(place / "rest.npz"), None
    y, penalties = rest["y"].astype(float), rest["penalties"]
    if (place / "X.npy").exists():
        X = np.asfortranarray(np.load(place / "X.npy"))  # its preferred layout, outside the timing
    else:
        X = adelie.matrix.sparse(sparse.load_npz(place / "X.npz"), n_threads=os.cpu_count())
    while sys.stdin.buffer.peek():
        if (request := pickle.load(sys.stdin.buffer)) == "save":
            np.save(place / "coef.npy", np.column_stack([state.intercepts, state.betas.toarray()]))
        else:
            glm = adelie.glm.gaussian(y) if family == "gaussian" else adelie.glm.binomial(y)
            options = {"tol": request, "irls_tol": request, "early_exit": False, "progress_bar": False}
            state = adelie.grpnet(X, glm, lmda_path=penalties, n_threads=os.cpu_count(), **options)
        pickle.dump(None, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
