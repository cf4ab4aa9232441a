#pragma once

/* The few members of the kernel's structures that the programs read. libbpf finds their offsets in
 * the running kernel's BTF. */

#include <linux/bpf.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "collectors/bpf/layout.h"

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if UNWIND_ARM64
struct pt_regs {
    uint64_t regs[31], sp, pc, pstate;
};
#else
struct pt_regs {
    unsigned long ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15, ip;
    uint16_t cs;
};
#endif

struct ns_common {
    unsigned inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct kernfs_node {
    uint64_t id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct mm_struct {
    unsigned long start_code, end_code;
};

struct thread_info {
    uint32_t cpu;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned __state, flags;
    int pid, tgid;
    unsigned long nvcsw, nivcsw;
    uint64_t start_time;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct css_set *cgroups;
    int on_cpu;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* The size of the registers that precede the period in a perf event program's context. */
#define CONTEXT_REGISTERS (UNWIND_ARM64 ? 34 : 21)

struct bpf_perf_event_data {
    uint64_t registers[CONTEXT_REGISTERS];
    uint64_t sample_period;
};
