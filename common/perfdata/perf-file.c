#include "common/perfdata/perf-file.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/alloc.h"
#include "common/perfdata/feature.h"

void perf_file_done(PerfFile *file) {
    perf_header_done(&file->header);
    buffer_done(&file->notes);
    free(file->extents);
    free(file->damage);
}

void perf_file_damaged(PerfFile *file, uint64_t offset, const char *format, ...) {
    va_list arguments;
    Error what;

    if (file->damage)
        return;

    va_start(arguments, format);
    vsnprintf(what.message, sizeof(what.message), format, arguments);
    va_end(arguments);
    file->damage = xasprintf("at offset %" PRIu64 ", %s", offset, what.message);
}

int perf_file_read(const PerfFile *file, uint64_t offset, void *data, size_t size) {
    if (offset > file->size || size > file->size - offset)
        return -ENODATA;

    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(
            pread(file->fd, (uint8_t *)data + done, size - done, (off_t)(offset + done)));
        if (n <= 0)
            return n < 0 ? negative_errno() : -ENODATA;
        done += n;
    }
    return 0;
}

int perf_file_view(const PerfFile *file, Extent extent, Buffer *storage, Cursor *ret) {
    if (extent.size > file->size)
        return -ENODATA;
    if (extent.size > SECTION_SIZE_MAX)
        return -EFBIG;

    storage->size = 0;
    void *data = buffer_extend(storage, extent.size);
    *ret = (Cursor){.at = data, .left = extent.size, .swap = file->swap};
    return perf_file_read(file, extent.offset, data, extent.size);
}

int perf_file_checksum(const PerfFile *file, Extent extent, Checksum *checksum) {
    uint8_t block[32 * KIB];

    for (uint64_t done = 0; done < extent.size; done += sizeof(block)) {
        size_t n = MIN(extent.size - done, sizeof(block));

        int r = perf_file_read(file, extent.offset + done, block, n);
        if (r < 0)
            return r;
        checksum_add(checksum, block, n);
    }
    return 0;
}

void perf_file_add_feature(PerfFile *file, uint64_t bit, Cursor body, uint64_t offset) {
    if (!feature_is_known(bit) || (file->features_loaded >> bit & 1 && bit != FEATURE_BUILD_ID))
        return;

    file->features_loaded |= UINT64_C(1) << bit;
    if (feature_decode(bit, body, &file->header) < 0)
        perf_file_damaged(file, offset, "feature %" PRIu64 " is malformed", bit);
}

void perf_file_load_feature(PerfFile *file, unsigned bit, Extent extent) {
    _cleanup_(buffer_done) Buffer storage = {};
    Cursor body = {};

    if (extent.size > file->size || extent.offset > file->size - extent.size ||
        (feature_is_known(bit) && perf_file_view(file, extent, &storage, &body) < 0))
        perf_file_damaged(file, MIN(extent.offset, file->size), "feature %u is cut off", bit);
    else if (feature_is_known(bit))
        perf_file_add_feature(file, bit, body, extent.offset);
}

int footer_read(PerfFile *file) {
    uint8_t bytes[FOOTER_SIZE];

    if (file->size < PERF_HEADER_SIZE + FOOTER_SIZE)
        return -EMEDIUMTYPE;

    int r = perf_file_read(file, file->size - FOOTER_SIZE, bytes, sizeof(bytes));
    if (r >= 0)
        r = footer_decode(bytes, &file->footer);
    file->has_footer = r >= 0;
    return r;
}
