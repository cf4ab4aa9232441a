#include "analysis/overview.h"
#include "common/alloc.h"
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

    if (finish_files((char *[]){path, nullptr}, &(FinishOptions){.pipe = size % 2}, out, &result,
                     nullptr) >= 0)
        check_finished(out, &result);
    return 0;
}
