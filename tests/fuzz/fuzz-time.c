#include "common/alloc.h"
#include "common/clock.h"
#include "common/size.h"
#include "common/timespan.h"
#include "daemon/store/window-file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ char *typed = xstrndup((const char *)data, size);
    char text[TIME_TEXT_MAX];
    WindowFileKind kind;
    uint64_t value, back;
    Error error;

    if (timespan_parse(typed, &value, &error) >= 0 &&
        timespan_parse(timespan_format(value, text), &back, &error) < 0)
        abort();

    /* The first second of 1970 and the last of the calendar may not survive a change of zone. */
    if (timestamp_parse(typed, 20000 * NSEC_PER_DAY, &value, &error) >= 0 &&
        timestamp_parse(timestamp_format(value, text), 0, &back, &error) >= 0)
        assert(back == value - value % NSEC_PER_MSEC);

    if (size_parse(typed, &value, &error) >= 0)
        size_format(value, text);
    window_name_parse(typed, &value, &kind);
    return 0;
}
