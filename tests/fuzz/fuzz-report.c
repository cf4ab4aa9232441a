/* Whatever a file's records say, the rows of a report add up and every export ends. */

#include "analysis/export/export.h"
#include "analysis/report.h"
#include "common/alloc.h"
#include "common/text.h"
#include "tests/fuzz/finish.h"

static void check_sums(const json_t *report) {
    json_t *event, *row;
    size_t i, j;

    json_array_foreach(json_object_get(report, "events"), i, event) {
        json_int_t samples = 0;

        json_array_foreach(json_object_get(event, "rows"), j, row)
            samples += json_integer_value(json_object_get(row, "self_samples"));
        assert(samples == json_integer_value(json_object_get(event, "samples")));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    _cleanup_close_ int fd = file_of(data, size);
    _cleanup_free_ char *path = xasprintf("/proc/self/fd/%d", fd);
    _cleanup_(fclosep) FILE *out = fopen("/dev/null", "we");
    _cleanup_(namer_freep) Namer *namer = namer_new(nullptr);
    _cleanup_(scan_done) Scan scan = {(char *[]){path, nullptr}, &(Selection){}, .namer = namer};
    _cleanup_json_ json_t *report = nullptr;
    ReportOptions options = {};
    KeyList roots = {};
    Error error;

    key_list_parse(&options.keys, "function,unit,socket,tid,time:365d", nullptr);
    key_list_parse(&roots, "label:a,process", nullptr);
    if (report_make(&scan, &options, &report, &error) < 0)
        return 0;
    check_sums(report);

    export_folded(&scan, &roots, out, &error);
    (size % 2 ? export_html : export_pprof)(&scan, &roots, out, &error);
    return 0;
}
