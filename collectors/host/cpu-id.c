#include "collectors/host/cpu-id.h"

#include <elf.h>
#include <inttypes.h>

#include "collectors/host/cpuinfo.h"
#include "common/alloc.h"
#include "common/number.h"
#include "common/sysroot.h"

static char *id_x86(CpuIdForm form) {
    _cleanup_free_ char *cpu = cpuinfo_paragraph(nullptr),
                        *vendor = cpuinfo_field(cpu, "vendor_id");
    uint64_t family, model, stepping = 0;

    if (!vendor || !cpuinfo_number(cpu, "cpu family", &family) ||
        !cpuinfo_number(cpu, "model", &model))
        return nullptr;

    /* The kernel may print it as "unknown". */
    cpuinfo_number(cpu, "stepping", &stepping);
    return xasprintf(form == CPU_ID_HEADER ? "%s,%" PRIu64 ",%" PRIu64 ",%" PRIu64
                                           : "%s-%" PRIu64 "-%" PRIX64 "-%" PRIX64,
                     vendor, family, model, stepping);
}

static bool midr_read(const CpuSet *cpus, uint64_t *ret) {
    CPUSET_FOREACH(cpu, cpus)
        if (sysroot_read_u64(ret, "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
                             cpu) >= 0)
            return true;
    return false;
}

/* Captured trees often lack the register, but /proc/cpuinfo has all of its fields. */
static bool midr_rebuild(const CpuSet *cpus, uint64_t *ret) {
    _cleanup_free_ char *cpu = cpuinfo_paragraph(cpus);
    uint64_t implementer, variant, part, revision;

    if (!cpuinfo_number(cpu, "CPU implementer", &implementer) ||
        !cpuinfo_number(cpu, "CPU variant", &variant) || !cpuinfo_number(cpu, "CPU part", &part) ||
        !cpuinfo_number(cpu, "CPU revision", &revision))
        return false;

    *ret = implementer << 24 | variant << 20 | 0xf << 16 | part << 4 | revision;
    return true;
}

static char *id_arm64(const CpuSet *cpus) {
    uint64_t midr;

    if (!midr_read(cpus, &midr) && !midr_rebuild(cpus, &midr))
        return nullptr;
    return xasprintf("0x%016" PRIx64, midr);
}

static char *id_riscv(void) {
    _cleanup_free_ char *cpu = cpuinfo_paragraph(nullptr),
                        *vendor = cpuinfo_field(cpu, "mvendorid"),
                        *design = cpuinfo_field(cpu, "marchid"),
                        *implementation = cpuinfo_field(cpu, "mimpid");

    if (!vendor || !design || !implementation)
        return nullptr;
    return xasprintf("%s-%s-%s", vendor, design, implementation);
}

/* From a line such as "revision : 2.1 (pvr 004e 1201)". */
static char *id_powerpc(CpuIdForm form) {
    _cleanup_free_ char *cpu = cpuinfo_paragraph(nullptr), *line = cpuinfo_field(cpu, "revision");
    char high[5], low[5];
    uint64_t version, revision;

    if (!line || sscanf(line, "%*[^(](pvr %4s %4s", high, low) != 2 ||
        number_parse_u64(high, 16, &version) < 0 || number_parse_u64(low, 16, &revision) < 0)
        return nullptr;
    return xasprintf(form == CPU_ID_HEADER ? "%" PRIu64 ",%" PRIu64 : "0x%04" PRIx64 "%04" PRIx64,
                     version, revision);
}

static char *id_s390(void) {
    _cleanup_free_ char *system = nullptr, *services = nullptr;
    char version[16], authorization[16], *rest = nullptr;
    Buffer id = {};

    sysroot_read(&system, "/proc/sysinfo");
    _cleanup_free_ char *maker = cpuinfo_field(system, "Manufacturer"),
                        *type = cpuinfo_field(system, "Type"),
                        *model = cpuinfo_field(system, "Model");
    if (!maker || !type || !model)
        return nullptr;

    buffer_printf(&id, "%s,%s", maker, type);
    for (char *word = strtok_r(model, " ", &rest); word; word = strtok_r(nullptr, " ", &rest))
        buffer_printf(&id, ",%s", word);

    sysroot_read(&services, "/proc/service_levels");
    _cleanup_free_ char *counters = cpuinfo_field(services, "CPU-MF: Counter facility");
    if (counters &&
        sscanf(counters, "version=%15s authorization=%15s", version, authorization) == 2)
        buffer_printf(&id, ",%s,%s", version, authorization);
    return buffer_take_string(&id);
}

char *cpu_id_read(uint32_t e_machine, const CpuSet *cpus, CpuIdForm form) {
    switch (e_machine) {
    case EM_X86_64:
        return id_x86(form);
    case EM_AARCH64:
        return id_arm64(cpus);
    case EM_RISCV:
        return id_riscv();
    case EM_PPC64:
        return id_powerpc(form);
    case EM_S390:
        return id_s390();
    default:
        return nullptr;
    }
}

char *cpu_id_take_kind(uint32_t e_machine, CpuSet *cpus, CpuSet *ret_alike) {
    CpuSet alike = {}, others = {};
    char *first = nullptr;

    if (e_machine != EM_AARCH64) {
        *ret_alike = TAKE_STRUCT(*cpus);
        return cpu_id_read(e_machine, ret_alike, CPU_ID_TABLES);
    }

    CPUSET_FOREACH(cpu, cpus) {
        CpuSet one = {};

        cpuset_add(&one, cpu);
        _cleanup_free_ char *id = id_arm64(&one);
        if (cpu == cpuset_next(cpus, 0) && id)
            first = xstrdup(id);
        cpuset_add(streq(id ?: "", first ?: "") ? &alike : &others, cpu);
    }
    *cpus = others;
    *ret_alike = alike;
    return first;
}

char *cpu_description_read(void) {
    static const char *const keys[] = {"model name", "cpu", "vendor_id", "uarch"};
    _cleanup_free_ char *cpu = cpuinfo_paragraph(nullptr);
    char *description = nullptr;

    for (size_t i = 0; i < ELEMENTSOF(keys) && !description; i++)
        description = cpuinfo_field(cpu, keys[i]);
    return description;
}
