# cython: language_level=3, cdivision=True, auto_pickle=False
"""Turns binlog row events and result-set packets into Arrow buffers.

A row loop cuts each cell out of its input and checks it against the input's end. A `put_*` function then gets
that cell as a pointer and a size, reads nothing outside it, and answers with a `Status`.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.math cimport fabs, isfinite, ldexp, rint, signbit
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, calloc, free, realloc, strtod
from libc.string cimport memchr, memcmp, memcpy, memmove, memset

import zlib

from sync_project.connectors.mysql.decoding.errors import DecodeError, UnknownLabelError

cdef extern from *:
    """
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !defined(__SIZEOF_INT128__)
    #error "The kernel needs a little-endian 64-bit machine."
    #endif
    """
    ctypedef unsigned long long uint128_t "__uint128_t"
    int leading_zeros "__builtin_clzll" (uint64_t) nogil

include "bytes.pxi"
include "layout.pxi"
include "numbers.pxi"
include "temporal.pxi"
include "text.pxi"
include "json.pxi"
include "cells.pxi"
include "batch.pxi"
include "event_packets.pxi"
include "row_events.pxi"
include "measuring.pxi"
include "stretches.pxi"
include "result_set.pxi"
