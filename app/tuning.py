"""Tunes a process for work that comes in large batches."""

import atexit
import ctypes
import gc
import os
import sys

_M_ARENA_MAX = -8  # from glibc's malloc.h


def tune() -> None:
    """Sets this process's threads, allocator and garbage collector."""
    # The matrices are small, and BLAS's own threads would take a core from the agents.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Kernels use only the start of arrays that have room for the worst case, and a huge page is
    # cleared whole. That took a ninth of a scan.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Once it has freed a block this large, glibc reuses memory and stops mapping it for each batch.
    bytes(31 << 20)
    # With one heap, a thread uses again what another has freed. That saves a twentieth of a scan.
    getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)(_M_ARENA_MAX, 1)
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # the system frees a process's memory faster than the collector
    # A thread that comes out of a kernel should not wait long to begin the next.
    sys.setswitchinterval(0.0005)
