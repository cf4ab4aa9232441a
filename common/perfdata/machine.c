#include "common/perfdata/machine.h"

#include <elf.h>
#include <fnmatch.h>

typedef struct MachinePattern {
    const char *pattern;
    uint32_t machine;
} MachinePattern;

static uint32_t machine_match(const MachinePattern *patterns, const char *text) {
    while (patterns->pattern && fnmatch(patterns->pattern, text, 0) != 0)
        patterns++;
    return patterns->machine;
}

uint32_t machine_from_arch(const char *arch) {
    static const MachinePattern patterns[] = {
        {"x86_64", EM_X86_64},    {"i?86", EM_386},      {"x86", EM_386},
        {"aarch64*", EM_AARCH64}, {"arm64", EM_AARCH64}, {"arm*", EM_ARM},
        {"riscv*", EM_RISCV},     {"s390*", EM_S390},    {"ppc64*", EM_PPC64},
        {"ppc*", EM_PPC},         {"mips*", EM_MIPS},    {"loongarch*", EM_LOONGARCH},
        {"sparc64", EM_SPARCV9},  {nullptr, EM_NONE},
    };

    return machine_match(patterns, arch);
}

/* A 32-bit program says little about its host, so only 64-bit names count. */
uint32_t machine_from_path(const char *path) {
    static const MachinePattern patterns[] = {
        {"*/x86_64-linux-*", EM_X86_64},
        {"*/ld-*-x86[-_]64.so*", EM_X86_64},
        {"*/aarch64-linux-*", EM_AARCH64},
        {"*/ld-*-aarch64.so*", EM_AARCH64},
        {"*/riscv64-linux-*", EM_RISCV},
        {"*/ld-*-riscv64*", EM_RISCV},
        {"*/s390x-linux-*", EM_S390},
        {"*/powerpc64*-linux-*", EM_PPC64},
        {nullptr, EM_NONE},
    };

    return machine_match(patterns, path);
}
