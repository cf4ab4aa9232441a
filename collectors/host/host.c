#include "collectors/host/host.h"

#include "collectors/host/architecture.h"
#include "collectors/host/cpu-id.h"
#include "collectors/host/cpuinfo.h"
#include "collectors/host/topology.h"
#include "collectors/pmu/pmu.h"
#include "common/alloc.h"
#include "common/sysroot.h"

static void identity_collect(HostInfo *host) {
    if (sysroot_read(&host->hostname, "/proc/sys/kernel/hostname") < 0)
        host->hostname = captured_uname_field("HostName");
    if (sysroot_read(&host->release, "/proc/sys/kernel/osrelease") < 0)
        host->release = captured_uname_field("OSRelease");
    sysroot_read(&host->boot_id, "/proc/sys/kernel/random/boot_id");

    /* Images ship the file empty. */
    if (sysroot_read(&host->machine_id, "/etc/machine-id") >= 0 && !*host->machine_id)
        free(TAKE_PTR(host->machine_id));
}

static void processor_collect(HostInfo *host, const CpuSet *online) {
    Architecture architecture = architecture_detect();

    host->arch = *architecture.name ? xstrdup(architecture.name) : nullptr;
    host->e_machine = architecture.e_machine;
    host->e_flags = architecture.e_flags;
    host->cpuid = cpu_id_read(host->e_machine, online, CPU_ID_HEADER);
    host->cpu_description = cpu_description_read();
}

static void memory_collect(HostInfo *host) {
    _cleanup_free_ char *text = nullptr;

    sysroot_read(&text, "/proc/meminfo");
    cpuinfo_number(text, "MemTotal", &host->memory_kb);
}

static void pmus_take(HostInfo *host, PmuList *list) {
    for (Pmu *pmu = list->pmus; pmu < list->pmus + list->n_pmus; pmu++)
        *ARRAY_APPEND(host->pmus, host->n_pmus) = (HostPmu){
            .name = TAKE_PTR(pmu->name),
            .type = pmu->type,
            .core = pmu->core,
            .cpus = pmu->core ? cpuset_format(&pmu->cpus) : nullptr,
            .cpuid = TAKE_PTR(pmu->cpuid),
            .caps = TAKE_PTR(pmu->caps),
        };
}

int host_collect(HostInfo *ret, Error *error) {
    _cleanup_(pmu_list_done) PmuList pmus = {};
    HostInfo host = {};
    CpuSet online;

    int r = host_online_cpus(&online);
    if (r < 0)
        return error_set(error, r, "cannot find the CPUs in %ssys/devices/system/cpu: %m; %s",
                         sysroot_is_live() ? "/" : "that folder's ",
                         sysroot_is_live() ? "mount sysfs"
                                           : "name the folder that holds sys/ and proc/");
    r = pmu_list_load(&pmus, error);
    if (r < 0)
        return r;

    identity_collect(&host);
    processor_collect(&host, &online);
    memory_collect(&host);
    topology_collect(&host, &online);
    pmus_take(&host, &pmus);
    *ret = host;
    return 0;
}
