#include "collectors/host/architecture.h"

#include <link.h>
#include <sys/utsname.h>

#include "collectors/host/cpuinfo.h"
#include "common/alloc.h"
#include "common/sysroot.h"

/* This program's own ELF header, which the linker provides. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start");

/* Each is told by a line in /proc/cpuinfo that no later one has, or by the CPUs' module alias. */
static const struct {
    const char *name;
    uint32_t e_machine;
    const char *cpuinfo_key, *alias;
} architectures[] = {
    {"x86_64", EM_X86_64, "cpu family", "cpu:type:x86,"},
    {"aarch64", EM_AARCH64, "CPU implementer", "cpu:type:aarch64:"},
    {"riscv64", EM_RISCV, "hart", nullptr},
    {"s390x", EM_S390, "# processors", nullptr},
    {"ppc64", EM_PPC64, "revision", nullptr},
};

char *captured_uname_field(const char *key) {
    _cleanup_free_ char *text = nullptr;

    sysroot_read(&text, "/proc/hwloc-nofile-info");
    return cpuinfo_field(text, key);
}

static char *name_from_cpus(void) {
    _cleanup_free_ char *paragraph = cpuinfo_paragraph(nullptr), *alias = nullptr;

    sysroot_read(&alias, "/sys/devices/system/cpu/modalias");
    for (size_t i = 0; i < ELEMENTSOF(architectures); i++) {
        _cleanup_free_ char *value = cpuinfo_field(paragraph, architectures[i].cpuinfo_key);

        if (value || (alias && architectures[i].alias && startswith(alias, architectures[i].alias)))
            return xstrdup(architectures[i].name);
    }

    CpuSet online;
    if (sysroot_read_cpus(&online, "/sys/devices/system/cpu/online") >= 0 &&
        sysroot_exists("/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
                       cpuset_next(&online, 0)))
        return xstrdup("aarch64");
    return nullptr;
}

static Architecture architecture_of_capture(void) {
    Architecture architecture = {.e_machine = EM_NONE};
    _cleanup_free_ char *name = nullptr;

    if (sysroot_read(&name, "/proc/sys/kernel/arch") < 0)
        name = captured_uname_field("Architecture") ?: name_from_cpus();
    snprintf(architecture.name, sizeof(architecture.name), "%s", name ?: "");

    for (size_t i = 0; i < ELEMENTSOF(architectures); i++)
        if (startswith(architecture.name, architectures[i].name))
            architecture.e_machine = architectures[i].e_machine;
    return architecture;
}

Architecture architecture_detect(void) {
    if (!sysroot_is_live())
        return architecture_of_capture();

    Architecture architecture = {.e_machine = own_header.e_machine, .e_flags = own_header.e_flags};
    struct utsname system = {};

    uname(&system);
    snprintf(architecture.name, sizeof(architecture.name), "%s", system.machine);
    return architecture;
}
