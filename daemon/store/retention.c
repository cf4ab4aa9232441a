#include "daemon/store/retention.h"

#include <utlist.h>

static StoredWindow *shelf_oldest(const Shelf *shelf) {
    StoredWindow *window = shelf->windows;

    while (window && window->state == WINDOW_STATE_OPEN)
        window = window->next;
    return window;
}

static int64_t window_end(const StoredWindow *window) {
    return window->start + (int64_t)(window->end_wall - window->start_wall);
}

/* Both clocks must agree, so that neither a step nor a suspend empties the store. A window from the
 * wall clock's future is left to the steady one. */
static bool window_expired(const StoredWindow *window, uint64_t keep_for, StoreClock now) {
    int64_t steady_age = (int64_t)now.steady - window_end(window);

    return now.steady >= MIN(keep_for, RETENTION_BOOT_GRACE) && steady_age > 0 &&
           (uint64_t)steady_age > keep_for &&
           (window->end_wall > now.wall || now.wall - window->end_wall > keep_for);
}

Eviction retention_pick(Shelf *shelves, StoreSpace space, StoreClock now) {
    Eviction oldest = {};
    int64_t newest_end = INT64_MIN;
    uint64_t use = 0;
    Shelf *shelf;

    LL_FOREACH(shelves, shelf) {
        StoredWindow *window = shelf_oldest(shelf);

        if (window && window_expired(window, shelf->rules.keep_for, now))
            return (Eviction){shelf, window, "KeepFor"};

        /* The newest incident stays even if it alone is too big. */
        if (window && window->next && shelf->rules.max_use > 0 && shelf->use > shelf->rules.max_use)
            return (Eviction){shelf, window, "IncidentsMaxUse"};
        if (shelf->rules.max_use > 0 || !shelf->windows)
            continue;

        use += shelf->use;
        newest_end = MAX(newest_end, window_end(shelf->windows->prev));
        if (window && (!oldest.window || window->start < oldest.window->start))
            oldest = (Eviction){shelf, window, nullptr};
    }

    if (oldest.window && use > space.max_use)
        oldest.rule = "MaxUse";
    else if (oldest.window && space.free < space.keep_free &&
             window_end(oldest.window) + (int64_t)RETENTION_SPARED < newest_end)
        oldest.rule = "KeepFree";
    return oldest.rule ? oldest : (Eviction){};
}
