#include "common/timespan.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/alloc.h"
#include "common/clock.h"
#include "common/number.h"
#include "common/text.h"

#define DIGITS "0123456789"

/* A number of seconds that is more likely a Unix time than a span. */
#define UNIX_TIME_MIN (1000000000 * NSEC_PER_SEC)

#define NSEC_PER_YEAR (NSEC_PER_DAY * 1461 / 4)

/* Keeps the sum of a few times and spans far from overflow. */
#define SPAN_MAX (100 * NSEC_PER_YEAR)
#define YEAR_MAX 2200

typedef struct TimeUnit {
    uint64_t length;
    const char *names[6]; /* the first is the one we write */
} TimeUnit;

static const TimeUnit units[] = {
    {NSEC_PER_YEAR, {"y", "year", "years"}},
    {NSEC_PER_YEAR / 12, {"month", "months"}},
    {7 * NSEC_PER_DAY, {"w", "week", "weeks"}},
    {NSEC_PER_DAY, {"d", "day", "days"}},
    {NSEC_PER_HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {NSEC_PER_MINUTE, {"min", "m", "mins", "minute", "minutes"}},
    {NSEC_PER_SEC, {"s", "sec", "secs", "second", "seconds"}},
    {NSEC_PER_MSEC, {"ms", "msec"}},
    {NSEC_PER_USEC, {"us", "usec", "\u00b5s", "\u03bcs"}},
    {1, {"ns", "nsec"}},
};

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t");
}

static uint64_t unit_length(const char *name, size_t n) {
    for (size_t i = 0; i < ELEMENTSOF(units); i++)
        for (const char *const *known = units[i].names; *known; known++)
            if (strlen(*known) == n && strncasecmp(name, *known, n) == 0)
                return units[i].length;
    return 0;
}

int timespan_parse(const char *text, uint64_t *ret, Error *error) {
    const char *at = skip_blanks(text);
    uint64_t span = 0, part;

    do {
        Decimal number = {};
        int r = decimal_scan(&at, &number);

        /* The 30 of "1h 30" is more likely minutes, so only a lone number may lack a unit. */
        size_t n = strcspn(at, "0123456789. \t");
        uint64_t unit = !*at && span == 0 ? NSEC_PER_SEC : unit_length(at, n);

        if (r == -EINVAL || (r >= 0 && unit == 0))
            return error_set(error, -EINVAL,
                             "'%.100s' is not a time span; write it like 500ms, 1.5s or 1h 30min",
                             text);
        if (n == 1 && *at == 'M')
            return error_set(error, -ENOTUNIQ, "the M in '%.100s' is ambiguous; write min or month",
                             text);
        if (r < 0 || decimal_scale(number, unit, &part) < 0 || part > SPAN_MAX - span)
            return error_set(error, -ERANGE, "'%.100s' is longer than 100 years", text);

        span += part;
        at = skip_blanks(at + n);
    } while (*at);

    *ret = span;
    return 0;
}

/* The two largest units that apply: more digits only get in a reader's way. */
const char *timespan_format(uint64_t span, char buffer[static TIME_TEXT_MAX]) {
    const TimeUnit *unit = units;

    while (unit->length > NSEC_PER_DAY || (unit->length > span && unit->length > 1))
        unit++;

    if (span == 0)
        snprintf(buffer, TIME_TEXT_MAX, "0s");
    else if (unit->length <= NSEC_PER_SEC)
        snprintf(buffer, TIME_TEXT_MAX, "%.4g%s", (double)span / (double)unit->length,
                 unit->names[0]);
    else {
        uint64_t rest = span % unit->length / unit[1].length;
        int n =
            snprintf(buffer, TIME_TEXT_MAX, "%" PRIu64 "%s", span / unit->length, unit->names[0]);

        if (rest > 0)
            snprintf(buffer + n, TIME_TEXT_MAX - n, " %" PRIu64 "%s", rest, unit[1].names[0]);
    }
    return buffer;
}

/* A date and a time of day, as written. */
typedef struct Calendar {
    struct tm tm;
    uint64_t nanoseconds;
    bool has_date, has_year, has_zone;
    long offset; /* seconds east of UTC */
} Calendar;

/* Leaves everything as it was unless the format matches. */
static bool calendar_scan(Calendar *calendar, const char **text, const char *format) {
    struct tm tm = calendar->tm;
    const char *rest = strptime(*text, format, &tm);

    if (!rest)
        return false;
    calendar->tm = tm;
    *text = skip_blanks(rest);
    return true;
}

static bool calendar_scan_date(Calendar *calendar, const char **text) {
    /* Not 01/02/2027: the world disagrees on which of those is the month. */
    static const char *const formats[] = {
        "%Y-%m-%d", "%Y/%m/%d", "%a %Y-%m-%d", "%d %b %Y", "%b %d, %Y", "%a, %d %b %Y", "today",
    };

    calendar->has_year = true;
    for (size_t i = 0; i < ELEMENTSOF(formats); i++)
        if (calendar_scan(calendar, text, formats[i]))
            return true;

    if (strspn(*text, DIGITS) == 8 && calendar_scan(calendar, text, "%Y%m%d"))
        return true;

    /* As the journal writes it. */
    if (calendar_scan(calendar, text, "%b %d")) {
        calendar->has_year = false;
        return true;
    }

    if (!calendar_scan(calendar, text, "yesterday"))
        return false;
    calendar->tm.tm_mday--;
    timegm(&calendar->tm);
    return true;
}

static bool calendar_scan_clock(Calendar *calendar, const char **text) {
    Decimal fraction;

    /* The second is how the store names its windows. */
    if (!calendar_scan(calendar, text, "%H:%M:%S") &&
        !(calendar->has_date && strspn(*text, DIGITS) == 6 &&
          calendar_scan(calendar, text, "%H%M%S")))
        return calendar_scan(calendar, text, "%H:%M");
    if (**text == '.' && decimal_scan(text, &fraction) >= 0)
        calendar->nanoseconds = fraction.billionths;
    return true;
}

static bool calendar_parse(const char *text, uint64_t now_wall, Calendar *ret) {
    time_t now = (time_t)(now_wall / NSEC_PER_SEC);
    bool utc = endswith(text, "z") || endswith(text, "utc");
    struct tm today;

    (utc ? gmtime_r : localtime_r)(&now, &today);
    Calendar calendar = {
        .tm = {.tm_year = today.tm_year, .tm_mon = today.tm_mon, .tm_mday = today.tm_mday},
    };

    calendar.has_date = calendar_scan_date(&calendar, &text);
    if (calendar.has_date && *text == 't')
        text++;
    if (!calendar_scan_clock(&calendar, &text) && !calendar.has_date)
        return false;

    if (streq(text, "z") || streq(text, "utc")) {
        calendar.has_zone = true;
        text = "";
    } else if (calendar_scan(&calendar, &text, "%z")) {
        calendar.has_zone = true;
        calendar.offset = calendar.tm.tm_gmtoff;
    }

    *ret = calendar;
    return !*text;
}

/* The instants at which a clock shows this: daylight saving makes it none or two once a year. */
static size_t calendar_instants(const Calendar *calendar, time_t ret[static 2]) {
    size_t n = 0;

    for (int summer = 0; summer < (calendar->has_zone ? 1 : 2); summer++) {
        struct tm tm = calendar->tm;

        tm.tm_isdst = summer;
        time_t instant = calendar->has_zone ? timegm(&tm) - calendar->offset : mktime(&tm);

        if (tm.tm_mday == calendar->tm.tm_mday && tm.tm_hour == calendar->tm.tm_hour &&
            tm.tm_min == calendar->tm.tm_min && (n == 0 || instant != ret[0]))
            ret[n++] = instant;
    }
    return n;
}

static int calendar_to_wall(Calendar *calendar, const char *text, uint64_t now_wall,
                            uint64_t *ret_wall, Error *error) {
    time_t instants[2];
    size_t n = calendar_instants(calendar, instants);

    /* Just after midnight, 23:50 is yesterday's; and so for the new year. */
    if (!(calendar->has_date && calendar->has_year) && n > 0 &&
        instants[0] > (time_t)(now_wall / NSEC_PER_SEC)) {
        calendar->tm.tm_year -= calendar->has_date;
        calendar->tm.tm_mday -= !calendar->has_date;
        timegm(&calendar->tm);
        n = calendar_instants(calendar, instants);
    }

    if (n == 0)
        return error_set(error, -EINVAL,
                         "'%.100s' does not exist in the calendar or this time zone", text);
    if (n > 1)
        return error_set(
            error, -EINVAL,
            "'%.100s' happens twice as daylight saving ends; add an offset like +01:00", text);
    if (instants[0] <= 0 || calendar->tm.tm_year + 1900 > YEAR_MAX)
        return error_set(error, -ERANGE, "'%.100s' is not between 1970 and %d; put the year first",
                         text, YEAR_MAX);

    *ret_wall = (uint64_t)instants[0] * NSEC_PER_SEC + calendar->nanoseconds;
    return 0;
}

/* "now", "5min", "-5min" or "5min ago". */
static int ago_parse(char *words, uint64_t *ret, Error *error) {
    char *ago = strcasestr(words, " ago");

    if (ago && !ago[strlen(" ago")])
        *ago = '\0';
    return timespan_parse(strcasecmp(words, "now") == 0 ? "0" : words + (*words == '-'), ret,
                          error);
}

int timestamp_parse(const char *text, uint64_t now_wall, uint64_t *ret_wall, Error *error) {
    _cleanup_free_ char *copy = xstrdup(text), *lower = text_lower(text);
    char *words = text_strip(copy);
    Calendar calendar;
    uint64_t span;

    if (*words == '@')
        return timespan_parse(words + 1, ret_wall, error);

    int r = ago_parse(words, &span, error);
    if (r >= 0 && span >= UNIX_TIME_MIN && !words[strspn(words, DIGITS ".")])
        return error_set(error, -ERANGE,
                         "'%.100s' would be seconds ago; write a Unix time as @%.100s", words,
                         words);
    if (r >= 0 && span >= now_wall)
        return error_set(error, -ERANGE, "'%.100s' ago is before 1970", words);
    if (r >= 0)
        *ret_wall = now_wall - span;
    if (r != -EINVAL)
        return r;

    tzset();
    if (!calendar_parse(text_strip(lower), now_wall, &calendar))
        return error_set(error, -EINVAL,
                         "'%.100s' is not a time; write a span ago (5min), a local time (03:12 or "
                         "2027-01-31 03:12) or 2027-01-31T03:12:00Z",
                         text);
    return calendar_to_wall(&calendar, text, now_wall, ret_wall, error);
}

/* "--since 18:20 --until 18:24" at 18:22 does not end yesterday. */
static void range_move_end(const char *until, uint64_t since_wall, uint64_t *until_wall) {
    _cleanup_free_ char *lower = text_lower(until);
    uint64_t horizon = since_wall + NSEC_PER_DAY / 2, wall;
    Calendar calendar;

    if (calendar_parse(text_strip(lower), horizon, &calendar) && !calendar.has_date &&
        calendar_to_wall(&calendar, until, horizon, &wall, nullptr) >= 0 && wall > since_wall)
        *until_wall = wall;
}

int timestamp_parse_range(const char *since, const char *until, uint64_t now_wall,
                          uint64_t *since_wall, uint64_t *until_wall, Error *error) {
    char start[TIME_TEXT_MAX], end[TIME_TEXT_MAX];

    int r = since ? timestamp_parse(since, now_wall, since_wall, error) : 0;
    if (r >= 0 && until)
        r = timestamp_parse(until, now_wall, until_wall, error);
    if (r < 0 || !since || !until)
        return r;

    if (*until_wall <= *since_wall)
        range_move_end(until, *since_wall, until_wall);
    if (*until_wall <= *since_wall)
        return error_set(error, -EINVAL, "the span starts at %s, not before its end at %s",
                         timestamp_format(*since_wall, start), timestamp_format(*until_wall, end));
    return 0;
}

const char *timestamp_format(uint64_t wall, char buffer[static TIME_TEXT_MAX]) {
    time_t seconds = (time_t)(wall / NSEC_PER_SEC);
    struct tm tm;

    size_t n = strftime(buffer, TIME_TEXT_MAX, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &tm));
    snprintf(buffer + n, TIME_TEXT_MAX - n, ".%03" PRIu64 "Z", wall % NSEC_PER_SEC / NSEC_PER_MSEC);
    return buffer;
}

const char *timestamp_format_local(uint64_t wall, char buffer[static TIME_TEXT_MAX]) {
    time_t seconds = (time_t)(wall / NSEC_PER_SEC);
    struct tm tm;

    strftime(buffer, TIME_TEXT_MAX, "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &tm));
    return buffer;
}
