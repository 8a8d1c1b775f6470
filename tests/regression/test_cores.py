"""Fits share the cores that BLAS was allowed, and give them back."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from priorfit.data import threads


class PerThreadBlas(threading.local):
    """As MKL is."""

    num_threads = 2

    def set_num_threads(self, count):
        self.num_threads = count


def blas_threads():
    return {library.num_threads for library in threads._blas().lib_controllers}


@pytest.fixture(params=["installed", "per thread"])
def two_cores(request, monkeypatch):
    if request.param == "per thread":
        fake = SimpleNamespace(lib_controllers=[PerThreadBlas()])
        monkeypatch.setattr(threads, "_blas", lambda: fake)
        monkeypatch.setattr(threads, "_cores", threads._Cores())
    before = [library.num_threads for library in threads._blas().lib_controllers]
    threads._set_blas_threads([2] * len(before))
    yield
    threads._set_blas_threads(before)


@pytest.mark.usefixtures("two_cores")
def test_overlapping_fits_on_two_threads():
    with threads.own_cores() as share:
        assert share == 2
        assert threads.map_items(lambda _: blas_threads(), [0, 1]) == [{1}, {1}]

    first, second = threads.own_cores(), threads.own_cores()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        assert one.submit(first.__enter__).result() == 2
        assert other.submit(second.__enter__).result() == 1
        assert one.submit(blas_threads).result() == {1}
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert one.submit(blas_threads).result() == other.submit(blas_threads).result() == blas_threads() == {2}


def test_a_limit_such_as_joblibs_binds_a_fit():
    with threadpool_limits(1), threads.own_cores() as share:
        assert share == 1
