#include <sys/mman.h>

#include "collectors/binaries/jit-index.h"
#include "common/clock.h"
#include "common/io.h"

/* The file arrives in three parts, cut anywhere. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_(jit_index_done) JitIndex index = {.birth = 1};
    _cleanup_(symbol_list_done) SymbolList symbols = {};
    _cleanup_close_ int fd = memfd_create("map", MFD_CLOEXEC);

    if (io_write_all(fd, data, size) < 0)
        abort();

    for (uint64_t part = 1; part <= 3; part++) {
        uint64_t now = part * NSEC_PER_SEC;

        jit_index_update(&index, fd, size * part / 3, now - NSEC_PER_SEC / 2, now);
        for (size_t i = 0; i < MIN(index.n_lines, 64); i++)
            if (!jit_index_pick(&index, fd, &(JitSpan){index.lines[i].start, 2, now}, &symbols))
                abort();
    }
    return 0;
}
