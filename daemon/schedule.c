#include "daemon/schedule.h"

#include "common/u64map.h"

#define BACK_OFF_FIRST NSEC_PER_SEC
#define BACK_OFF_MAX (5 * NSEC_PER_MINUTE)

/* Aiming below the budget, and rising only when well below that, keeps the rate from swinging. */
#define BUDGET_AIM 0.8
#define BUDGET_RISE_BELOW 0.6
#define BUDGET_RISE_MAX 4.0

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; *text; text++)
        hash = u64_hash(hash + (unsigned char)*text);
    return u64_hash(hash);
}

ScheduleSlot schedule_at(const RecordingSettings *recording, const char *host, uint64_t now_wall) {
    uint64_t every = recording->every;

    if (every == 0)
        return (ScheduleSlot){true, UINT64_MAX};

    uint64_t delay = hash_text(hash_text(0, host), recording->name) % (recording->jitter ?: 1);
    uint64_t into_turn = (now_wall % every + every - delay) % every;

    if (into_turn < recording->duration)
        return (ScheduleSlot){true, recording->duration - into_turn};
    return (ScheduleSlot){false, every - into_turn};
}

uint64_t schedule_back_off(unsigned n_failures) {
    assert(n_failures > 0);
    return MIN(BACK_OFF_FIRST << MIN(n_failures - 1, 16), BACK_OFF_MAX);
}

uint64_t budget_next_debt(uint64_t debt, uint64_t elapsed, double used, double budget) {
    double next = (double)debt + (double)elapsed * (used / budget - 1);

    return (uint64_t)MAX(MIN(next, (double)BUDGET_DEBT_MAX), 0.0);
}

double budget_next_factor(double factor, double used, double budget) {
    if (used <= budget && used >= BUDGET_RISE_BELOW * budget)
        return factor;

    double change = BUDGET_AIM * budget / MAX(used, BUDGET_AIM * budget / BUDGET_RISE_MAX);
    return MAX(MIN(factor * change, 1.0), BUDGET_FACTOR_MIN);
}
