/* The features that tell how the host is built: CPUs, memory nodes and caches. */

#include "common/alloc.h"
#include "common/perfdata/feature.h"
#include "common/strv.h"
#include "common/u64map.h"

/* perf up to 6.12 gives up on this feature and all later ones if a socket id exceeds the number of
 * CPUs, except on the two architectures where it expects that. */
static bool sockets_need_renumbering(const HostInfo *host) {
    if (host->arch && (startswith(host->arch, "s390") || startswith(host->arch, "aarch64")))
        return false;

    for (uint32_t cpu = 0; cpu < host->cpus_available; cpu++)
        if (host->cpus[cpu].socket_id > (int)host->cpus_available)
            return true;
    return false;
}

static void cpu_ids_encode(const HostInfo *host, Buffer *out) {
    _cleanup_(u64map_done) U64Map dense = {};
    bool renumber = sockets_need_renumbering(host);

    for (uint32_t cpu = 0; cpu < host->cpus_available; cpu++) {
        int socket = MAX(host->cpus[cpu].socket_id, -1);

        if (renumber && socket >= 0) {
            if (!u64map_get(&dense, socket))
                u64map_put(&dense, socket, dense.count + 1);
            socket = (int)u64map_get(&dense, socket) - 1;
        }
        buffer_put_u32(out, host->cpus[cpu].core_id);
        buffer_put_u32(out, socket);
    }
}

bool cpu_topology_encode(const PerfHeader *header, Buffer *out) {
    const HostInfo *host = &header->host;

    feature_put_strings(out, host->packages);
    feature_put_strings(out, host->cores);
    if (host->cpus)
        cpu_ids_encode(host, out);
    if (host->cpus && strv_length(host->dies) > 0) {
        feature_put_strings(out, host->dies);
        for (uint32_t cpu = 0; cpu < host->cpus_available; cpu++)
            buffer_put_u32(out, host->cpus[cpu].die_id);
    }
    return host->cpus_available > 0 && strv_length(host->packages) > 0;
}

static char **cpu_lists_take(Cursor *in) {
    return feature_take_strings(in, feature_take_count(in, sizeof(uint32_t)));
}

/* Only the section's size tells whether ids and dies follow. In pipe mode it may be padded to 8. */
void cpu_topology_decode(Cursor *in, PerfHeader *header) {
    HostInfo *host = &header->host;

    host->packages = cpu_lists_take(in);
    host->cores = cpu_lists_take(in);
    if (in->left < 8 || host->cpus_available == 0)
        return;

    host->cpus = NEW(HostCpu, host->cpus_available);
    for (uint32_t cpu = 0; cpu < host->cpus_available; cpu++) {
        host->cpus[cpu].core_id = (int)cursor_u32(in);
        host->cpus[cpu].socket_id = (int)cursor_u32(in);
        host->cpus[cpu].die_id = -1;
    }
    if (in->left >= 8) {
        host->dies = cpu_lists_take(in);
        for (uint32_t cpu = 0; cpu < host->cpus_available; cpu++)
            host->cpus[cpu].die_id = (int)cursor_u32(in);
    }
    if (in->overrun)
        free(TAKE_PTR(host->cpus));
}

bool numa_topology_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u32(out, header->host.n_nodes);
    for (size_t i = 0; i < header->host.n_nodes; i++) {
        const HostNode *node = &header->host.nodes[i];

        buffer_put_u32(out, node->id);
        buffer_put_u64(out, node->total_kb);
        buffer_put_u64(out, node->free_kb);
        feature_put_string(out, node->cpus);
    }
    return header->host.n_nodes > 0;
}

void numa_topology_decode(Cursor *in, PerfHeader *header) {
    for (uint32_t n = feature_take_count(in, 24); n > 0 && !in->overrun; n--) {
        HostNode *node = ARRAY_APPEND(header->host.nodes, header->host.n_nodes);

        node->id = cursor_u32(in);
        node->total_kb = cursor_u64(in);
        node->free_kb = cursor_u64(in);
        node->cpus = feature_take_string(in);
    }
}

bool caches_encode(const PerfHeader *header, Buffer *out) {
    buffer_put_u32(out, 1); /* version */
    buffer_put_u32(out, header->host.n_caches);
    for (size_t i = 0; i < header->host.n_caches; i++) {
        const HostCache *cache = &header->host.caches[i];

        buffer_put_u32(out, cache->level);
        buffer_put_u32(out, cache->line_size);
        buffer_put_u32(out, cache->sets);
        buffer_put_u32(out, cache->ways);
        feature_put_string(out, cache->type);
        feature_put_string(out, cache->size);
        feature_put_string(out, cache->cpus);
    }
    return header->host.n_caches > 0;
}

void caches_decode(Cursor *in, PerfHeader *header) {
    if (cursor_u32(in) != 1)
        return;

    for (uint32_t n = feature_take_count(in, 28); n > 0 && !in->overrun; n--) {
        HostCache *cache = ARRAY_APPEND(header->host.caches, header->host.n_caches);

        cache->level = cursor_u32(in);
        cache->line_size = cursor_u32(in);
        cache->sets = cursor_u32(in);
        cache->ways = cursor_u32(in);
        cache->type = feature_take_string(in);
        cache->size = feature_take_string(in);
        cache->cpus = feature_take_string(in);
    }
}
