#include "collectors/unwind/go-frames.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    GoTable go = go_table_parse((Cursor){.at = data, .left = size}, 0x400000, 64);
    UnwindRow row;
    uint64_t end;

    for (uint64_t i = 0; i < 64; i++)
        go_frames_find_row(&go, go.text + i, &row, &end);
    return 0;
}
