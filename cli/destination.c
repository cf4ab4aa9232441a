#include "cli/destination.h"

#include <fcntl.h>
#include <inttypes.h>

#include "cli/command.h"
#include "cli/terminal.h"
#include "cli/view.h"
#include "common/alloc.h"
#include "common/log.h"
#include "common/perfdata/scratch.h"
#include "common/perfdata/summary.h"
#include "common/size.h"
#include "common/text.h"
#include "common/timespan.h"

int destination_check(const Destination *destination, const char *command) {
    if (!destination->path)
        return command_misused(command, "name the file to write with -o FILE");
    if (streq(destination->path, "-") && destination->json)
        return command_misused(command, "-o - and --json both need standard output");
    if (streq(destination->path, "-") && isatty(STDOUT_FILENO))
        return command_misused(command, "-o - would write to the terminal; redirect it");
    return -1;
}

/* Beside the output the journal has a name, so that even kill -9 leaves something to read. */
int destination_open(Destination *destination, Error *error) {
    int r = output_file_open(&destination->output, destination->path, error);
    if (r < 0)
        return r;

    if (!destination->output.temporary) {
        destination->journal_fd = scratch_open(error);
        return MIN(destination->journal_fd, 0);
    }

    const char *path = destination->output.path, *name = basename(path);
    destination->journal_path =
        xasprintf("%.*s%.200s.XXXXXX.journal", (int)(name - path), path, name);
    destination->journal_fd = mkostemps(destination->journal_path, strlen(".journal"), O_CLOEXEC);
    if (destination->journal_fd < 0)
        return error_set_errno(error, "cannot make a scratch file beside '%s': %m", path);
    return 0;
}

int destination_finish(Destination *destination, bool compress, Error *error) {
    FinishOptions options = {.compress = compress};

    int r = finish_journal(destination->journal_fd, &options, destination->output.fd,
                           &destination->result, error);
    return r < 0 ? r : output_file_commit(&destination->output, error);
}

void destination_keep_journal(Destination *destination, Error *error) {
    PerfSummary summary;

    if (perf_summary_read(destination->journal_fd, &summary) == -ENODATA)
        return;

    _cleanup_free_ char *kept = TAKE_PTR(destination->journal_path);
    if (kept)
        error_format(error, 0, "%s; 'tacho export --format perf' reads what there is from '%s'",
                     error->message, kept);
}

void destination_report(const Destination *destination, const Sampling *sampling) {
    const FinishResult *result = &destination->result;
    char size[SIZE_TEXT_MAX];

    if (result->n_lost > 0)
        log_warning(
            "%" PRIu64
            " samples were lost; sample less often (-F, -c), or use --stacks frame-pointers",
            result->n_lost);
    if (result->n_samples == 0 && sampling->unit)
        log_warning("%s was idle, or did not run; check the name with 'systemctl status'",
                    sampling->unit);

    if (destination->json) {
        _cleanup_json_ json_t *summary =
            json_pack("{s:o, s:I, s:I, s:I}", "file", text_to_json(destination->path), "samples",
                      (json_int_t)result->n_samples, "lost", (json_int_t)result->n_lost, "size",
                      (json_int_t)result->size);
        print_json(summary);
    } else
        log_info("wrote %" PRIu64 " sample%s to %s (%s)", result->n_samples,
                 plural((long long)result->n_samples),
                 streq(destination->path, "-") ? "standard output" : destination->path,
                 size_format(result->size, size));

    if (result->n_derived_ids > 0 && !destination->json)
        log_info("some binaries have no build id of their own; 'tacho report' names their "
                 "functions, and perf does after 'tacho export --format symbols'");
}

void destination_done(Destination *destination) {
    if (destination->journal_path && destination->journal_fd >= 0)
        unlink(destination->journal_path);
    free(destination->journal_path);
    closep(&destination->journal_fd);
    output_file_done(&destination->output);
}

bool duration_parse(const char *command, const char *text, uint64_t *ret) {
    Error error;

    if (timespan_parse(text, ret, &error) < 0)
        command_misused(command, "-d: %s", error.message);
    else if (*ret == 0)
        command_misused(command, "-d: the duration must be more than 0");
    else
        return true;
    return false;
}
