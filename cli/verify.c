#include <stdio.h>

#include "cli/command.h"
#include "cli/file-arguments.h"
#include "cli/terminal.h"
#include "cli/view.h"
#include "common/alloc.h"
#include "common/perfdata/reader.h"
#include "common/strv.h"
#include "common/text.h"

static const char help[] =
    "Usage: tacho verify [--json] FILE...\n\n"
    "Checks that recordings are whole, by their structure and, for those that tacho wrote, by\n"
    "their checksum. Exits with 1 if any is not. A FILE may be a folder, or - for standard "
    "input.\n\n"
    "  --json                      Print JSON\n\n"
    "Example:\n"
    "  tacho verify /var/lib/tacho\n";

typedef struct Verdict {
    uint64_t n_samples;
    bool has_checksum;
    Error problem; /* empty if the file is whole */
} Verdict;

static void verify_file(const char *path, Verdict *verdict) {
    _cleanup_(reader_freep) Reader *reader = nullptr;
    Record record;
    size_t event;

    int r = reader_open(path, &reader, &verdict->problem);
    if (r < 0)
        return;

    while ((r = reader_next(reader, &record, &event, &verdict->problem)) > 0)
        ;
    verdict->n_samples = reader_totals(reader).n_samples;
    verdict->has_checksum = reader_file(reader)->has_footer;

    if (r == 0 && reader_damage(reader))
        error_format(&verdict->problem, 0, "%s", reader_damage(reader));
    else if (r == 0 && reader_file(reader)->layout == LAYOUT_JOURNAL)
        error_format(&verdict->problem, 0,
                     "it is an unfinished window, which 'tacho export --format perf' can finish");
}

static void print_verdict(const char *path, const Verdict *verdict) {
    long long n = (long long)verdict->n_samples;
    _cleanup_free_ char *line =
        *verdict->problem.message
            ? xasprintf("%s: NOT WHOLE, %lld sample%s readable: %s", path, n, plural(n),
                        verdict->problem.message)
            : xasprintf("%s: whole, %lld sample%s%s", path, n, plural(n),
                        verdict->has_checksum ? "" : " (by structure alone: it has no checksum)");
    _cleanup_free_ char *escaped = text_escape(line);

    puts(escaped);
}

static json_t *verdict_to_json(const char *path, const Verdict *verdict) {
    bool whole = !*verdict->problem.message;

    return json_pack("{so sb sb sI so}", "path", text_to_json(path), "whole", whole, "checksum",
                     verdict->has_checksum, "samples", (json_int_t)verdict->n_samples, "problem",
                     text_to_json(whole ? nullptr : verdict->problem.message));
}

int command_verify(int argc, char **argv) {
    _cleanup_(file_arguments_done) FileArguments arguments = {};

    int status = file_arguments_parse(&arguments, argc, argv, help, true);
    if (status >= 0)
        return status;

    _cleanup_json_ json_t *files = json_array();
    bool whole = true;

    STRV_FOREACH(path, arguments.paths) {
        Verdict verdict = {};

        verify_file(*path, &verdict);
        whole &= !*verdict.problem.message;
        if (arguments.json)
            json_array_append_new(files, verdict_to_json(*path, &verdict));
        else
            print_verdict(*path, &verdict);
    }
    if (arguments.json) {
        _cleanup_json_ json_t *result = json_pack("{sb sO}", "whole", whole, "files", files);

        print_json(result);
    }
    return whole ? EXIT_SUCCESS : EXIT_FAILURE;
}
