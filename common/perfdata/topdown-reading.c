#include "common/perfdata/topdown-reading.h"

#include <limits.h>

static void put_id(Buffer *into, int id) {
    buffer_put_varint(into, id < 0 ? 0 : (uint64_t)id + 1);
}

static int take_id(Cursor *cursor) {
    uint64_t stored = cursor_varint(cursor);

    return stored > INT_MAX ? -1 : (int)stored - 1;
}

void topdown_reading_put_head(Buffer *into, const TopdownPlan *plan, uint64_t duration) {
    buffer_put_varint(into, plan->id);
    buffer_put_varint(into, duration);
}

void topdown_reading_put_row(Buffer *into, const TopdownPlan *plan, HostCpu place,
                             const TopdownCounts *row) {
    put_id(into, place.socket_id);
    put_id(into, place.die_id);
    put_id(into, place.core_id);

    for (size_t g = 0; g < plan->n_groups; g++) {
        uint64_t running = MIN(row[g].running, row[g].enabled);

        /* The time spent waiting takes one byte unless the group is multiplexed. */
        buffer_put_varint(into, row[g].enabled);
        buffer_put_varint(into, row[g].enabled - running);
        for (size_t i = 0; running > 0 && i < plan->groups[g].n_events; i++)
            buffer_put_varint(into, row[g].counts[i]);
    }
}

int topdown_reading_open(const void *data, size_t size, TopdownReading *ret) {
    Cursor cursor = {.at = data, .left = size};
    uint64_t plan_id = cursor_varint(&cursor), duration = cursor_varint(&cursor);

    if (cursor.overrun || plan_id > UINT32_MAX)
        return -EBADMSG;
    *ret = (TopdownReading){plan_id, duration, cursor};
    return 0;
}

int topdown_reading_next(TopdownReading *reading, const TopdownPlan *plan, HostCpu *ret_place,
                         TopdownCounts *ret_row) {
    Cursor *cursor = &reading->rows;

    if (cursor->left == 0)
        return 0;

    ret_place->socket_id = take_id(cursor);
    ret_place->die_id = take_id(cursor);
    ret_place->core_id = take_id(cursor);

    for (size_t g = 0; g < plan->n_groups; g++) {
        uint64_t enabled = cursor_varint(cursor), waiting = cursor_varint(cursor);

        if (waiting > enabled)
            return -EBADMSG;
        ret_row[g].enabled = enabled;
        ret_row[g].running = enabled - waiting;
        for (size_t i = 0; i < plan->groups[g].n_events; i++)
            ret_row[g].counts[i] = waiting < enabled ? cursor_varint(cursor) : 0;
    }
    return cursor->overrun ? -EBADMSG : 1;
}
