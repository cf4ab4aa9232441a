#pragma once

/* The sections that describe a recording. Each has its encoder and decoder side by side. */

#include "common/cursor.h"
#include "common/perfdata/format.h"
#include "common/perfdata/header.h"

/* Appends the feature's body. False if the header has nothing for it. */
bool feature_encode(unsigned bit, const PerfHeader *header, Buffer *out);

bool feature_is_known(uint64_t bit);

/* Only BUILD_ID may be decoded into one header twice. -EBADMSG may leave a part of it there. */
int feature_decode(unsigned bit, Cursor in, PerfHeader *header);

/* What no feature holds travels as a NOTE_HEADER. */
void header_note_put(Buffer *notes, const PerfHeader *header);
void header_note_apply(const Buffer *notes, PerfHeader *header);

void attr_put(Buffer *out, const struct perf_event_attr *attr);
void attr_take(Cursor *in, size_t size, struct perf_event_attr *ret);
void event_take_ids(Cursor *in, size_t n, PerfEvent *event);

/* An entry of BUILD_ID, which is also a record of pipe mode if given that type. */
void binary_put(Buffer *out, const PerfBinary *binary, uint32_t type);

/* Takes all of `in`, which is such an entry less its record header. */
void binary_take(Cursor *in, uint16_t misc, PerfHeader *header);

/* The rest is for the codecs. A decoder reports damage by setting `overrun`. */

void feature_put_string(Buffer *out, const char *text);
void feature_put_strings(Buffer *out, char *const *list);
char *feature_take_string(Cursor *in);
char **feature_take_strings(Cursor *in, size_t n);

/* A count of things of at least `size` bytes each; 0 if that many cannot follow. */
uint32_t feature_take_count(Cursor *in, size_t size);

#define DECLARE_FEATURE(name)                                                                      \
    bool name##_encode(const PerfHeader *header, Buffer *out);                                     \
    void name##_decode(Cursor *in, PerfHeader *header)

DECLARE_FEATURE(build_ids);
DECLARE_FEATURE(event_desc);
DECLARE_FEATURE(group_desc);
DECLARE_FEATURE(cpu_topology);
DECLARE_FEATURE(numa_topology);
DECLARE_FEATURE(caches);
DECLARE_FEATURE(pmu_mappings);
DECLARE_FEATURE(cpu_pmu_caps);
DECLARE_FEATURE(hybrid_topology);
DECLARE_FEATURE(pmu_caps);

#define PMUS_MAX 4096

/* Adds the PMU if it is new. nullptr past the limit. */
HostPmu *feature_find_pmu(HostInfo *host, const char *name);
