/* Usage: bpf-burn MS. Loads a BPF program named "counts_down", says so, and runs it for that much
 * CPU time. */

#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static const struct bpf_insn code[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 4000},
        {.code = BPF_ALU64 | BPF_SUB | BPF_K, .imm = 1},
        {.code = BPF_JMP | BPF_JNE | BPF_K, .off = -2},
        {.code = BPF_JMP | BPF_EXIT},
    };
    static union bpf_attr load, run;
    static char packet[64];

    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insns = (unsigned long)code;
    load.insn_cnt = sizeof(code) / sizeof(*code);
    load.license = (unsigned long)"";
    strcpy(load.prog_name, "counts_down");

    long fd = argc == 2 ? syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load)) : -1;
    if (fd < 0)
        return EXIT_FAILURE;
    puts("loaded");
    fflush(stdout);

    run.test.prog_fd = fd;
    run.test.data_in = (unsigned long)packet;
    run.test.data_size_in = sizeof(packet);
    run.test.repeat = 1000;
    for (clock_t end = clock() + strtol(argv[1], nullptr, 10) * (CLOCKS_PER_SEC / 1000);
         clock() < end;)
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) < 0)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
