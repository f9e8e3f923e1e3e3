"""Keeps a server's memory from growing as connections come and go."""

import asyncio
import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_MMAP_THRESHOLD = -3
_DEFAULT_THRESHOLD = 128 * 1024
_TRIM_SECONDS = 30


def keep_large_buffers_off_the_heap() -> None:
    """Each TLS connection has a buffer of 256 KB, of which a watch touches little.

    glibc maps a block of that size by itself only until the first is freed, unless the threshold is set.
    The later ones would lie between the cached objects, and leave holes that are never given back.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _DEFAULT_THRESHOLD)


def collect_garbage_early() -> None:
    """A command's high threshold would let megabytes pile up, and make each pause as much longer."""
    gc.set_threshold(2000)


async def give_free_memory_back() -> None:
    """By itself glibc gives back only the heap's top, so the heap would stay as the worst burst left it."""
    while _GLIBC:
        await asyncio.sleep(_TRIM_SECONDS)
        _GLIBC.malloc_trim(0)
