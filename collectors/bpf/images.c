#include "collectors/bpf/program.h"

alignas(uint64_t) static const uint8_t on_cpu[] = {
#embed "collectors/bpf/on-cpu.bpf"
};

alignas(uint64_t) static const uint8_t off_cpu[] = {
#embed "collectors/bpf/off-cpu.bpf"
};

const ProgramImage on_cpu_image = {on_cpu, sizeof(on_cpu)};
const ProgramImage off_cpu_image = {off_cpu, sizeof(off_cpu)};
