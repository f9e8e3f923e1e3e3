"""Keeps a server's memory from growing as connections come and go."""

import ctypes
import gc
import platform

_M_MMAP_THRESHOLD = -3
_DEFAULT_THRESHOLD = 128 * 1024


def keep_large_buffers_off_the_heap() -> None:
    """Each TLS connection has a buffer of 256 KB, of which a watch touches little.

    glibc maps a block of that size by itself only until the first is freed, unless the threshold is set.
    The later ones would lie between the cached objects, and leave holes that are never given back.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _DEFAULT_THRESHOLD)


def collect_garbage_early() -> None:
    """A command's high threshold would let megabytes pile up, and make each pause as much longer."""
    gc.set_threshold(2000)
