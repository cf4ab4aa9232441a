#pragma once

/* Why a walk ended. BPF programs include this too. */
typedef enum UnwindEnd {
    UNWIND_WHOLE,        /* at the entry point of a thread or coroutine */
    UNWIND_NO_USER,      /* a kernel thread, or a task in exit or exec: it has no user stack */
    UNWIND_COPY_ENDED,   /* deeper than the copy, and frame pointers led no further */
    UNWIND_TOO_DEEP,     /* more than UNWIND_FRAMES_MAX */
    UNWIND_NO_RULE,      /* code with neither unwind tables nor a frame pointer */
    UNWIND_UNSUPPORTED,  /* a rule that needs more than a row can say */
    UNWIND_UNKNOWN_CODE, /* a return address in no executable mapping */
    UNWIND_BAD_STACK,    /* the walk did not move up the stack */
    UNWIND_COMPAT,       /* a 32-bit task, which keeps its frame-pointer chain */
    UNWIND_STALE,        /* the kernel walked with the rules of code that had been replaced */
    UNWIND_NOT_TAKEN,    /* a wait of a thread that had used up its allowance of stacks */
    UNWIND_SIGNAL,       /* the kernel was changing the registers, for a signal handler */
    UNWIND_BEHIND,       /* the rules had yet to be made, and the recorder could not wait */
    UNWIND_END_COUNT,
    UNWIND_GOES_ON = UNWIND_END_COUNT,
} UnwindEnd;

#define UNWIND_FRAMES_MAX 1024
