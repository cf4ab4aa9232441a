#include "common/perfdata/finisher.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/perfdata/merge.h"
#include "common/perfdata/note-merger.h"
#include "common/perfdata/writer.h"
#include "common/strv.h"

static int copy_records(const PerfFile *journal, Writer *writer) {
    uint8_t block[64 * KIB];

    for (size_t i = 0; i < journal->n_extents; i++) {
        Extent extent = journal->extents[i];

        for (uint64_t done = 0; done < extent.size && !writer->failure; done += sizeof(block)) {
            size_t n = MIN(extent.size - done, sizeof(block));

            int r = perf_file_read(journal, extent.offset + done, block, n);
            if (r < 0)
                return r;
            writer_put(writer, block, n);
        }
    }
    return 0;
}

static int finish_by_copying(const PerfFile *journal, const FinishOptions *options, int out_fd,
                             FinishResult *ret, Error *error) {
    _cleanup_(note_merger_done) NoteMerger notes = {};
    _cleanup_(writer_done) Writer writer = WRITER_INIT;
    FinishResult result = {
        .n_samples = journal->footer.summary.n_samples,
        .n_lost = journal->footer.summary.n_lost,
    };

    if (journal->damage)
        finish_report_damage(options, &notes, "the journal", journal->damage);

    int r = writer_begin(&writer, out_fd, &journal->header, options, error);
    if (r < 0)
        return r;
    r = copy_records(journal, &writer);
    if (r < 0)
        return error_set(error, r, "cannot read the journal: %m");

    note_merger_add(&notes, &journal->notes, nullptr);
    note_merger_add(&notes, options->notes, nullptr);
    r = writer_end(&writer, &journal->header, note_merger_finish(&notes, &journal->header), &result,
                   error);
    if (r >= 0 && ret)
        *ret = result;
    return r;
}

int finish_journal(int journal_fd, const FinishOptions *options, int out_fd, FinishResult *ret,
                   Error *error) {
    _cleanup_(perf_file_done) PerfFile journal = {.fd = journal_fd};
    struct stat st;

    if (fstat(journal_fd, &st) < 0)
        return error_set_errno(error, "cannot read the journal: %m");
    journal.size = st.st_size;

    int r = journal_load(&journal, true);
    if (r == -ENODATA)
        return error_set(error, r, "the journal ends before its header does");
    if (r == -EMEDIUMTYPE)
        return error_set(error, r, "this is not a journal");
    if (r < 0)
        return error_set(error, r, "cannot read the journal: %m");

    if (options->compress == journal.header.compressed && !journal.swap && !options->pipe &&
        !options->since_wall && !options->until_wall)
        return finish_by_copying(&journal, options, out_fd, ret, error);

    _cleanup_(plan_done) Plan plan = {.options = options};
    Reader *reader;

    r = reader_open_fd(fcntl(journal_fd, F_DUPFD_CLOEXEC, 0), "the journal", &reader, error);
    if (r >= 0)
        r = plan_add(&plan, "the journal", reader, error);
    return r < 0 ? r : merge_run(&plan, out_fd, ret, error);
}

int finish_files(char *const *paths, const FinishOptions *options, int out_fd, FinishResult *ret,
                 Error *error) {
    _cleanup_(plan_done) Plan plan = {.options = options, .several = strv_length(paths) > 1};

    STRV_FOREACH(path, paths) {
        Reader *reader;

        int r = plan_open(&plan, *path, &reader, error);
        if (r > 0)
            r = plan_add(&plan, *path, reader, error);
        if (r < 0)
            return r;
    }
    return merge_run(&plan, out_fd, ret, error);
}
