/* Writes the recordings that tests/e2e/compose.py describes, one JSON object a line on stdin, so
 * that tests can know every figure of a report in advance. */

#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "common/perfdata/finisher.h"
#include "common/perfdata/journal.h"
#include "common/perfdata/record.h"
#include "common/perfdata/symbols.h"
#include "common/strv.h"
#include "common/text.h"

#define SAMPLE_TYPE (STORED_SAMPLE_TYPE | PERF_SAMPLE_CALLCHAIN)

static uint64_t number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static char *text_copy(const json_t *object, const char *key) {
    return xstrdup(text(object, key));
}

/* One byte tells builds apart. */
static BuildId build_id(const json_t *object) {
    BuildId id = {};

    if (number(object, "build")) {
        id.size = BUILD_ID_MAX;
        memset(id.bytes, (int)number(object, "build"), id.size);
    }
    return id;
}

static void compose_header(const json_t *file, PerfHeader *header) {
    HostInfo *host = &header->host;
    json_t *item;
    size_t i;

    host->hostname = text_copy(file, "hostname");
    host->boot_id = text_copy(file, "hostname");
    host->release = text_copy(file, "release");
    host->arch = text_copy(file, "arch");
    host->cpu_description = text_copy(file, "processor");
    host->memory_kb = number(file, "memory_kb");
    host->cpus_available = host->cpus_online = json_array_size(json_object_get(file, "sockets"));
    host->cpus = NEW(HostCpu, host->cpus_available);
    json_array_foreach(json_object_get(file, "sockets"), i, item)
        host->cpus[i] = (HostCpu){.core_id = (int)i, .socket_id = (int)json_integer_value(item)};
    json_array_foreach(json_object_get(file, "packages"), i, item) {
        strv_append(&host->packages, json_string_value(item));
        strv_append(&host->cores, json_string_value(item));
    }
    header->reference_time = number(file, "start");
    header->reference_wall = number(file, "start_wall");

    json_array_foreach(json_object_get(file, "events"), i, item) {
        PerfEvent event = {
            .attr = {.type = number(item, "type"),
                     .config = number(item, "config"),
                     .size = PERF_ATTR_SIZE_VER7,
                     .sample_type = SAMPLE_TYPE,
                     .sample_period = 1,
                     .sample_id_all = true},
            .name = (char *)text(item, "name"),
            .ids = &(uint64_t){i + 1},
            .n_ids = 1,
        };

        perf_header_add_event(header, &event);
    }
}

static void compose_record(const json_t *item, JournalBatch *batch) {
    const json_t *frames = json_object_get(item, "chain");
    _cleanup_free_ uint64_t *chain = NEW(uint64_t, json_array_size(frames));
    Record record = {.type = number(item, "type"),
                     .misc = number(item, "misc"),
                     .id = 1 + number(item, "event"),
                     .time = number(item, "time"),
                     .pid = number(item, "pid"),
                     .tid = number(item, "tid"),
                     .cpu = number(item, "cpu")};

    for (size_t i = 0; i < json_array_size(frames); i++)
        chain[i] = json_integer_value(json_array_get(frames, i));

    if (record.type == PERF_RECORD_SAMPLE) {
        record.sample =
            (RecordSample){number(item, "ip"), number(item, "period"), number(item, "cgroup"),
                           .chain = chain, .n_chain = json_array_size(frames)};
        if (batch->n_samples++ == 0)
            batch->first_sample = record.time;
        batch->last_sample = record.time;
    } else if (record.type == PERF_RECORD_MMAP2)
        record.mmap = (RecordMmap){number(item, "start"),      number(item, "size"),
                                   number(item, "offset"),     .prot = PROT_EXEC,
                                   .build_id = build_id(item), .path = text(item, "name")};
    else if (record.type == PERF_RECORD_COMM)
        record.comm = text(item, "name");
    else if (record.type == PERF_RECORD_FORK)
        record.parent.pid = record.parent.tid = number(item, "parent");
    else if (record.type == PERF_RECORD_CGROUP) {
        record.cgroup.id = number(item, "cgroup");
        record.cgroup.path = text(item, "name");
    } else if (record.type == PERF_RECORD_KSYMBOL)
        record.ksymbol = (typeof(record.ksymbol)){number(item, "start"), number(item, "size"),
                                                  PERF_RECORD_KSYMBOL_TYPE_BPF,
                                                  number(item, "flags"), text(item, "name")};
    record_encode(&batch->records, &record, SAMPLE_TYPE);
    batch->until = record.time + 1;
}

static void compose_table(const json_t *item, Buffer *notes) {
    _cleanup_(symbol_table_done)
        SymbolTable table = {number(item, "scope"), build_id(item), .pid = number(item, "pid")};
    json_t *symbol;
    size_t i;

    if (table.scope == SYMBOLS_BINARY)
        ARRAY_APPEND(table.segments, table.n_segments)->size = UINT32_MAX;
    json_array_foreach(json_object_get(item, "symbols"), i, symbol)
        *ARRAY_APPEND(table.symbols, table.n_symbols) =
            (Symbol){number(symbol, "start"), number(symbol, "size"), number(symbol, "since"),
                     .name = text(symbol, "name"), .module = text(symbol, "module")};
    symbol_table_put(notes, &table);
}

static void compose_file(const json_t *file) {
    _cleanup_(perf_header_done) PerfHeader header = {};
    _cleanup_(journal_batch_done) JournalBatch batch = {};
    _cleanup_(journal_freep) Journal *journal = nullptr;
    _cleanup_close_ int journal_fd = memfd_create("journal", 0);
    _cleanup_close_ int fd = open(text(file, "path"), O_RDWR | O_CREAT | O_TRUNC, 0600);
    FinishResult result;
    Error error;
    json_t *item;
    size_t i;

    compose_header(file, &header);
    json_array_foreach(json_object_get(file, "records"), i, item)
        compose_record(item, &batch);
    json_array_foreach(json_object_get(file, "tables"), i, item)
        compose_table(item, &batch.notes);
    json_array_foreach(json_object_get(file, "notes"), i, item)
        note_put_json(&batch.notes, number(item, "type"), 0, json_object_get(item, "value"));

    if (journal_create(journal_fd, &header, nullptr, &journal) < 0 ||
        journal_append(journal, &batch) < 0)
        errx(1, "cannot write a journal");
    if (finish_journal(journal_fd, &(FinishOptions){}, fd, &result, &error) < 0)
        errx(1, "%s", error.message);
}

int main(void) {
    _cleanup_free_ char *line = nullptr;

    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        json_error_t error;
        _cleanup_json_ json_t *file = json_loads(line, 0, &error);

        if (!file)
            errx(1, "%s", error.text);
        compose_file(file);
    }
    return 0;
}
