#include "collectors/binaries/signal-code.h"

#include "common/macro.h"

#define NAME(text) {text, sizeof(text) - 1}

/* Which of them are inlined into which depends on the kernel's version and compiler. */
static const struct {
    const char *text;
    size_t length;
} names[] = {
    NAME("do_notify_resume"),
    NAME("arch_do_signal_or_restart"),
    NAME("do_signal"),
    NAME("handle_signal"),
    NAME("setup_rt_frame"),
    NAME("x64_setup_rt_frame"),
    NAME("setup_return"),
    NAME("__do_sys_rt_sigreturn"),
    NAME("__x64_sys_rt_sigreturn"),
    NAME("__arm64_sys_rt_sigreturn"),
    NAME("restore_sigcontext"),
    NAME("restore_sigframe"),
};

/* Compilers add endings such as ".isra.0". */
static bool name_is_listed(const char *name) {
    size_t length = strchrnul(name, '.') - name;

    for (size_t i = 0; i < ELEMENTSOF(names); i++)
        if (length == names[i].length && *name == *names[i].text &&
            memcmp(name, names[i].text, length) == 0)
            return true;
    return false;
}

void signal_code_see(SignalCode *code, uint64_t address, const char *name) {
    Range *last = code->n_functions > 0 ? &code->functions[code->n_functions - 1] : nullptr;

    /* It stays empty while aliases follow. */
    if (last && last->end == last->start)
        last->end = address;

    if (*name == '_' && streq(name, "__entry_text_start"))
        code->entry.start = address;
    else if (*name == '_' && streq(name, "__entry_text_end"))
        code->entry.end = address;
    else if (name_is_listed(name) && code->n_functions < SIGNAL_FUNCTIONS_MAX &&
             (!last || last->start != address))
        code->functions[code->n_functions++] = (Range){address, address};
}

bool signal_code_was_running(const SignalCode *code, const uint64_t *frames, size_t n) {
    for (size_t i = 0; i < n; i++) {
        if (!signal_code_was_stopped_at(code, frames, i))
            continue;
        for (size_t j = 0; j < code->n_functions; j++)
            if (range_has(code->functions[j], frames[i]))
                return true;
    }
    return false;
}
