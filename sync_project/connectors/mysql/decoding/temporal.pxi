# Dates and times. Both paths fill in a Moment, so they agree on which dates exist and how the others read.

cdef int[13] DAYS_BEFORE_MONTH = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365]
cdef int64_t MILLION = 1000000

cdef enum:
    DAYS_BEFORE_1970 = 719162
    OLD_TIME_BIAS = 3020400  # 839 hours in seconds


cdef struct Moment:
    uint64_t year, month, day, hour, minute, second, microsecond


cdef inline int64_t clock_microseconds(Moment* moment) noexcept nogil:
    return ((moment.hour * 60 + moment.minute) * 60 + moment.second) * MILLION + moment.microsecond


cdef inline Status put_moment(Format* format, uint8_t* slot, Moment* moment) noexcept nogil:
    cdef int64_t years = moment.year - 1, days
    cdef bint leap = moment.year % 4 == 0 and (moment.year % 100 != 0 or moment.year % 400 == 0)
    if not (moment.year or moment.month or moment.day or clock_microseconds(moment)):
        return ZERO_DATE
    if not (1 <= moment.year <= 9999 and 1 <= moment.month <= 12):
        return IMPOSSIBLE_DATE
    days = DAYS_BEFORE_MONTH[moment.month] - DAYS_BEFORE_MONTH[moment.month - 1] + (leap and moment.month == 2)
    if not 1 <= moment.day <= <uint64_t>days:
        return IMPOSSIBLE_DATE
    if moment.hour > 23 or moment.minute > 59 or moment.second > 59 or moment.microsecond > 999999:
        return IMPOSSIBLE_DATE
    days = years * 365 + years // 4 - years // 100 + years // 400 - DAYS_BEFORE_1970
    days += DAYS_BEFORE_MONTH[moment.month - 1] + (leap and moment.month > 2) + <int64_t>moment.day - 1
    if format.width == 4:
        store_integer(slot, 4, days)
    else:
        store_integer(slot, 8, days * 86400 * MILLION + clock_microseconds(moment))
    return OK


cdef inline void put_zero_date(Format* format, uint8_t* slot) noexcept nogil:
    """The first day of year 0, as `model/zero_dates.py` has it."""
    cdef int64_t days = -DAYS_BEFORE_1970 - 366
    store_integer(slot, format.width, days if format.width == 4 else days * 86400 * MILLION)


cdef void append_clock(Buffer* out, Moment* moment, int scale) noexcept nogil:
    append_number(out, moment.hour, 2)
    append_byte(out, c':')
    append_number(out, moment.minute, 2)
    append_byte(out, c':')
    append_number(out, moment.second, 2)
    if scale:
        append_byte(out, c'.')
        append_number(out, moment.microsecond // POWERS_OF_TEN[6 - scale], scale)


cdef void append_moment(Buffer* out, Moment* moment, bint with_clock, int scale) noexcept nogil:
    append_number(out, moment.year, 4)
    append_byte(out, c'-')
    append_number(out, moment.month, 2)
    append_byte(out, c'-')
    append_number(out, moment.day, 2)
    if with_clock:
        append_byte(out, c' ')
        append_clock(out, moment, scale)


cdef inline Moment unpack_date(uint64_t bits) noexcept nogil:
    return Moment(bits >> 9, bits >> 5 & 15, bits & 31, 0, 0, 0, 0)


cdef inline Moment unpack_clock(uint64_t bits, uint64_t microsecond) noexcept nogil:
    return Moment(0, 0, 0, bits >> 12 & 1023, bits >> 6 & 63, bits & 63, microsecond)


cdef inline Moment unpack_datetime(uint64_t bits, uint64_t microsecond) noexcept nogil:
    cdef Moment moment = unpack_clock(bits & 0x1FFFF, microsecond)
    cdef uint64_t months = bits >> 22 & 0x1FFFF
    moment.year = months // 13
    moment.month = months % 13
    moment.day = bits >> 17 & 31
    return moment


cdef inline uint64_t fraction_microseconds(uint64_t fraction, size_t size) noexcept nogil:
    """Since MySQL 5.6, each byte of a fraction holds two digits."""
    return fraction * POWERS_OF_TEN[6 - 2 * size]


cdef inline Moment read_datetime(Bytes data, size_t size) noexcept nogil:
    return unpack_datetime(big_endian(data, 5), fraction_microseconds(big_endian(data + 5, size - 5), size - 5))


cdef inline uint64_t split_off(uint64_t* number, uint64_t base) noexcept nogil:
    cdef uint64_t lowest = number[0] % base
    number[0] //= base
    return lowest


cdef Moment read_old_datetime(Bytes data, size_t size, int scale) noexcept nogil:
    """Decimal digits before MySQL 5.6. With a fraction, it is MariaDB 5.3's mixed-radix count."""
    cdef Moment moment
    cdef uint64_t number = big_endian(data, size) if scale else little_endian(data, size)
    moment.microsecond = split_off(&number, POWERS_OF_TEN[scale]) * POWERS_OF_TEN[6 - scale]
    moment.second = split_off(&number, 60 if scale else 100)
    moment.minute = split_off(&number, 60 if scale else 100)
    moment.hour = split_off(&number, 24 if scale else 100)
    moment.day = split_off(&number, 32 if scale else 100)
    moment.month = split_off(&number, 13 if scale else 100)
    moment.year = number
    return moment


cdef inline Status put_timestamp(Format* format, uint8_t* slot, Bytes data, size_t size) noexcept nogil:
    cdef uint64_t seconds = big_endian(data, 4), fraction = big_endian(data + 4, size - 4)
    if format.codec == TIMESTAMP:
        fraction = fraction_microseconds(fraction, size - 4)
    elif format.scale:
        fraction *= POWERS_OF_TEN[6 - format.scale]
    else:
        seconds = little_endian(data, 4)
    if fraction > 999999:
        return MALFORMED
    store_integer(slot, 8, seconds * MILLION + fraction)
    return OK if seconds or fraction else ZERO_DATE


cdef inline Status put_clock(uint8_t* slot, Moment* moment, bint negative) noexcept nogil:
    if moment.minute > 59 or moment.second > 59 or moment.microsecond > 999999:
        return MALFORMED
    store_integer(slot, 8, -clock_microseconds(moment) if negative else clock_microseconds(moment))
    return OK


cdef inline Status put_time(uint8_t* slot, Bytes data, size_t size) noexcept nogil:
    """The clock and its fraction are one biased number, so a negative time borrows across the two."""
    cdef int64_t number = <int64_t>big_endian(data, size) - (<int64_t>1 << (8 * size - 1))
    cdef uint64_t bits = -number if number < 0 else number
    cdef uint64_t fraction = split_off(&bits, <uint64_t>1 << (8 * (size - 3)))
    cdef Moment moment = unpack_clock(bits, fraction_microseconds(fraction, size - 3))
    return put_clock(slot, &moment, number < 0)


cdef Status put_old_time(uint8_t* slot, Bytes data, size_t size, int scale) noexcept nogil:
    cdef int64_t number
    cdef uint64_t digits
    cdef Moment moment
    if scale:
        digits = big_endian(data, size) - OLD_TIME_BIAS * POWERS_OF_TEN[scale]
        store_integer(slot, 8, digits * POWERS_OF_TEN[6 - scale])
        return OK
    number = signed_little_endian(data, size)
    digits = -number if number < 0 else number
    moment = Moment(0, 0, 0, digits // 10000, digits // 100 % 100, digits % 100, 0)
    return put_clock(slot, &moment, number < 0)


cdef inline bint parse_clock(Reader* reader, Moment* moment) noexcept nogil:
    cdef size_t digits
    if not (
        take_digits(reader, 3, &moment.hour)
        and skip(reader, c':') and take_digits(reader, 2, &moment.minute)
        and skip(reader, c':') and take_digits(reader, 2, &moment.second)
    ):
        return False
    if skip(reader, c'.'):
        digits = take_digits(reader, 6, &moment.microsecond)
        moment.microsecond *= POWERS_OF_TEN[6 - digits]
    return reader.left == 0


cdef inline Status put_printed_date(
    Format* format, uint8_t* slot, Bytes data, size_t size, Moment* moment
) noexcept nogil:
    cdef Reader reader = Reader(data, size)
    memset(moment, 0, sizeof(Moment))
    if not (
        take_digits(&reader, 4, &moment.year) == 4
        and skip(&reader, c'-') and take_digits(&reader, 2, &moment.month)
        and skip(&reader, c'-') and take_digits(&reader, 2, &moment.day)
    ):
        return MALFORMED
    if reader.left and not (format.width == 8 and skip(&reader, c' ') and parse_clock(&reader, moment)):
        return MALFORMED
    return put_moment(format, slot, moment)


cdef inline Status put_printed_time(uint8_t* slot, Bytes data, size_t size) noexcept nogil:
    cdef Reader reader = Reader(data, size)
    cdef bint negative = skip(&reader, c'-')
    cdef Moment moment = Moment(0, 0, 0, 0, 0, 0, 0)
    return put_clock(slot, &moment, negative) if parse_clock(&reader, &moment) else MALFORMED
