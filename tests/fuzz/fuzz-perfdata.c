#include "analysis/overview.h"
#include "common/alloc.h"
#include "common/perfdata/perf-file.h"
#include "common/text.h"
#include "tests/fuzz/finish.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_close_ int fd = file_of(data, size), out = file_of(nullptr, 0);
    _cleanup_(reader_freep) Reader *reader = read_through(fd);
    _cleanup_(overview_freep) Overview *overview = overview_new();
    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
    FinishResult result;

    if (!reader)
        return 0;

    overview_add_file(overview, "fuzz", reader);
    json_decref(overview_to_json(overview));

    /* Every other input loses a third of its time at each end. */
    const PerfSummary *summary = &reader_file(reader)->footer.summary;
    uint64_t third = (summary->end_wall - summary->start_wall) / 3;
    FinishOptions options = {.pipe = size % 2};
    if (size / 2 % 2) {
        options.since_wall = summary->start_wall + third;
        options.until_wall = summary->end_wall - third;
    }

    if (finish_files((char *[]){path, nullptr}, &options, out, &result, nullptr) >= 0)
        check_finished(out, &result);
    return 0;
}
