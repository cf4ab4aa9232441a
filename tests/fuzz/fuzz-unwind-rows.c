/* The inspector's reply, as rows and as the stack that they are applied to. */

#include "collectors/unwind/row-cache.h"
#include "collectors/unwind/step.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline bool stack_read(StackMemory *memory, uint64_t address, uint64_t *ret) {
    if (address > memory->size - sizeof(*ret))
        return false;
    memcpy(ret, memory->bytes + address, sizeof(*ret));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_free_ RowChunk *chunk = row_chunk_parse(data, size);
    UnwindState state = {.known = UINT32_MAX, .code_mask = UINT64_MAX, .interrupted = true};
    StackCopy copy = {0, size, data};

    for (unsigned i = 0; chunk && i < UNWIND_FRAMES_MAX; i++) {
        const UnwindRow *row = row_chunk_find(chunk, state.pc);

        assert(row->start <= state.pc % CHUNK_SIZE);
        if (unwind_step(&state, row, &copy) != UNWIND_GOES_ON)
            break;
    }
    return 0;
}
