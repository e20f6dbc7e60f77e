"""Run in a process of its own, since other tests leave kernels loaded."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor

from numba.core.dispatcher import Dispatcher

from samehand.settings import load
from tests.invented import feed, history, watchlist
from tests.servers.service import as_history, client, until


def kernels_by_thread(folder):
    loaded, compile_ = [], Dispatcher.compile

    def noting(self, signature):
        loaded.append((threading.get_ident(), self.__name__))
        return compile_(self, signature)

    Dispatcher.compile = noting
    with client(load(None, {"state": folder})) as service:
        service.watch(*watchlist())
        service.submit(as_history(history()))
        until(lambda: service.is_scoring(*watchlist()), "a model")
        service.submit(feed())
        assert service.pairs()
        return loaded, service.call(threading.get_ident)


def test_no_kernel_is_compiled_on_the_event_loop(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        loaded, loop = pool.submit(kernels_by_thread, str(tmp_path)).result()
    assert loaded
    assert [name for thread, name in loaded if thread == loop] == []
