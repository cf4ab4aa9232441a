/* Tells the layouts apart, and fills in what old or unfinished files leave unsaid. */

#include <inttypes.h>
#include <sys/stat.h>

#include "common/alloc.h"
#include "common/perfdata/format.h"
#include "common/perfdata/machine.h"
#include "common/perfdata/perf-file.h"

static char *event_make_name(const struct perf_event_attr *attr) {
    static const char *const common[][6] = {
        [PERF_TYPE_HARDWARE] = {"cycles", "instructions", "cache-references", "cache-misses",
                                "branches", "branch-misses"},
        [PERF_TYPE_SOFTWARE] = {"cpu-clock", "task-clock", "page-faults", "context-switches",
                                "cpu-migrations", "minor-faults"},
    };

    if (attr->type < ELEMENTSOF(common) && attr->config < ELEMENTSOF(common[0]))
        return xstrdup(common[attr->type][attr->config]);
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY)
        return xstrdup("dummy");
    return xasprintf("type=%u,config=0x%" PRIx64, attr->type, (uint64_t)attr->config);
}

static void header_complete(PerfHeader *header) {
    HostInfo *host = &header->host;

    for (size_t i = 0; i < header->n_events; i++)
        if (!header->events[i].name)
            header->events[i].name = event_make_name(&header->events[i].attr);

    if (!host->e_machine && host->arch)
        host->e_machine = machine_from_arch(host->arch);
    for (size_t i = 0; i < header->n_binaries && !host->e_machine && !host->arch; i++)
        host->e_machine = machine_from_path(header->binaries[i].path);
}

static int perf_load(PerfFile *file, Error *error) {
    uint64_t words[2] = {};

    int r = perf_file_read(file, 0, words, MIN(sizeof(words), file->size));
    if (r < 0)
        return error_set(error, r, "%m");
    if (memcmp(words, "PERFFILE", 8) == 0 || memcmp(words, "ELIFFREP", 8) == 0)
        return error_set(error, -EMEDIUMTYPE, "it is of perf.data's obsolete first version");
    if (words[0] != PERF_MAGIC && words[0] != bswap_64(PERF_MAGIC))
        return error_set(error, -EMEDIUMTYPE,
                         "it is not a perf.data file; if it is compressed or archived, unpack it");

    file->swap = words[0] != PERF_MAGIC;
    uint64_t size = file->swap ? bswap_64(words[1]) : words[1];

    if (size == PERF_HEADER_SIZE_PIPE && file->size >= size)
        return pipe_load(file, error);
    if (size == PERF_HEADER_SIZE || size == PERF_HEADER_SIZE_ANCIENT)
        return sections_load(file, size, error);
    return error_set(error, -EBADMSG, "its header is damaged or cut off at offset 8");
}

int perf_file_load(PerfFile *file, Error *error) {
    struct stat st;

    if (fstat(file->fd, &st) < 0)
        return error_set_errno(error, "%m");
    if (st.st_size == 0)
        return error_set(error, -ENODATA, "it is empty");
    file->size = st.st_size;

    int r = journal_load(file, true);
    if (r == -EMEDIUMTYPE)
        r = perf_load(file, error);
    else if (r == -ENODATA)
        return error_set(error, r, "it is a journal whose header, at offset 8, is not whole");
    else if (r < 0)
        return error_set(error, r, "%m");
    if (r < 0)
        return r;

    header_complete(&file->header);
    return 0;
}
