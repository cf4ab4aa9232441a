#include "collectors/unwind/go-frames.h"

#include "collectors/unwind/cfi.h"

#define FUNCTION_IS_TOP 1
#define FUNCTION_WRITES_SP 2

#define FRAME_SIZE_MAX GIB

/* The table has pairs: a zigzag change of the size, and how far the new size holds. */
static int64_t find_frame_size(const GoTable *go, const GoFunction *function, uint64_t address,
                               uint64_t *end) {
    Cursor cursor = function->frame_sizes;
    uint64_t pc = function->start;
    int64_t size = -1;

    for (uint32_t change; (change = cursor_varint(&cursor)) != 0;) {
        size += change & 1 ? ~(int64_t)(change >> 1) : change >> 1;
        pc += cursor_varint(&cursor) * go->quantum;
        if (address < pc) {
            *end = MIN(*end, pc);
            return size;
        }
    }
    return -1;
}

static UnwindRow go_row(uint8_t flags, int64_t size) {
    if (flags & FUNCTION_IS_TOP)
        return (UnwindRow){.kind = ROW_ENTRY};
    if (size < 0 || size > (int64_t)FRAME_SIZE_MAX)
        return (UnwindRow){.kind = ROW_UNSUPPORTED};

    /* With no frame to lead back to the goroutine, this is the root of the system stack. */
    if (flags & FUNCTION_WRITES_SP)
        return (UnwindRow){.kind = size > 0 ? ROW_SWITCH : ROW_ENTRY};

    UnwindRow row = leaf_row((int32_t)size);
    if (size > 0) {
        row.flags = ROW_HAS_RECORD;
        row.ra = UNWIND_ARM64 ? -(int32_t)size : -8;
        row.fp = -8;
    }
    row.base = SLOT_LOST;
    return row;
}

bool go_frames_find_row(const GoTable *go, uint64_t address, UnwindRow *ret, uint64_t *ret_end) {
    GoFunction function;

    if (!go_table_find(go, address, &function) || function.frame_sizes.left == 0)
        return false;

    /* Its frame pointer leads into a goroutine that has moved on, perhaps in another thread. */
    if (streq(function.name, "runtime.mcall"))
        function.flags |= FUNCTION_IS_TOP;

    *ret_end = function.end;
    *ret = go_row(function.flags, find_frame_size(go, &function, address, ret_end));
    return true;
}
