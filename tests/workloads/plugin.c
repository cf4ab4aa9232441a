/* Built twice, with the same layout but frames of other sizes. */

#define PASTE(a, b) a##b
#define NAMED(prefix, name) PASTE(prefix, name)

void plugin_run(void);

__attribute__((noinline)) static void NAMED(inner_, PLUGIN)(void) {
    volatile char room[FRAME_SIZE];

    for (int i = 0; i < 200000; i++)
        room[i % 16] = (char)i;
    (void)room[0];
}

__attribute__((noinline)) static void NAMED(outer_, PLUGIN)(void) {
    NAMED(inner_, PLUGIN)();
}

void plugin_run(void) {
    NAMED(outer_, PLUGIN)();
}
