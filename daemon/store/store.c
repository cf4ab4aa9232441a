#include "daemon/store/store.h"

#include <stdio.h>
#include <utlist.h>

#include "common/alloc.h"
#include "common/log.h"
#include "common/strv.h"
#include "daemon/store/keeper.h"
#include "daemon/timer.h"
#include "daemon/worker.h"

#define ROUND_INTERVAL_MIN NSEC_PER_SEC
#define ROUND_INTERVAL_MAX NSEC_PER_MINUTE

struct Store {
    Worker *worker;
    Keeper keeper; /* the worker's, but for `root` */

    StoreRules rules;
    StoreSummary summary;
    sd_event_source *timer, *changes;
    bool in_round, round_wanted, closing;

    void (*window_lost)(void *userdata, const char *shelf);
    void *userdata;
};

typedef struct Round {
    Store *store;
    StoreRules rules;
    StoreSummary summary;
    char **lost;
} Round;

typedef struct Search {
    Keeper *keeper;
    StoreQuery query;
    char *shelf;
    WindowList list;
} Search;

static void shelf_summarize(const Shelf *shelf, ShelfSummary *summary) {
    snprintf(summary->name, sizeof(summary->name), "%s", shelf->name);
    summary->n_finished = shelf->by_start.count - shelf->journals.count;
    summary->use = shelf->use;
    if (!shelf->windows)
        return;

    const StoredWindow *newest = shelf->windows->prev;
    while (newest->state != WINDOW_STATE_FINISHED && newest != shelf->windows)
        newest = newest->prev;
    summary->oldest_wall = shelf->windows->start_wall;
    summary->newest_wall = newest->state == WINDOW_STATE_FINISHED ? newest->end_wall : 0;
}

static void round_run(void *data) {
    Round *round = data;
    Keeper *keeper = &round->store->keeper;
    StoreSummary *summary = &round->summary;
    Shelf *shelf;
    Error error;

    keeper->rules = round->rules;
    if (keeper_tidy(keeper, &error) < 0)
        summary->error = error;

    summary->max_use = keeper->max_use;
    summary->free = keeper->free;
    LL_FOREACH(keeper->shelves, shelf) {
        shelf_summarize(shelf, ARRAY_APPEND(summary->shelves, summary->n_shelves));
        if (TAKE_VALUE(shelf->lost_a_window, false))
            strv_append(&round->lost, shelf->name);
    }
}

static uint64_t store_round_interval(const Store *store) {
    uint64_t interval = *store->summary.error.message ? 0 : ROUND_INTERVAL_MAX;

    for (size_t i = 0; i < store->rules.n_shelves; i++)
        interval = MIN(interval, store->rules.shelves[i].rules.keep_for / 10);
    return MAX(interval, ROUND_INTERVAL_MIN);
}

static void round_done(void *data) {
    _cleanup_free_ Round *round = data;
    _cleanup_(strv_freep) char **lost = round->lost;
    Store *store = round->store;

    if (*round->summary.error.message && !*store->summary.error.message)
        log_warning("%s", round->summary.error.message);
    else if (!*round->summary.error.message && *store->summary.error.message)
        log_info("the store in %s is in order again", store_root(store));

    free(store->summary.shelves);
    store->summary = round->summary;
    store->in_round = false;
    if (store->closing)
        return;

    STRV_FOREACH(shelf, lost)
        store->window_lost(store->userdata, *shelf);

    timer_set(store->timer, store_round_interval(store));
    if (store->changes)
        sd_event_source_set_enabled(store->changes, SD_EVENT_ONESHOT);
    if (store->round_wanted)
        store_tidy(store);
}

void store_tidy(Store *store) {
    store->round_wanted = store->in_round;
    if (store->in_round)
        return;

    Round *round = NEW(Round, 1);
    *round = (Round){.store = store, .rules = store->rules};
    store->in_round = true;
    worker_submit(store->worker, round_run, round_done, round);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    store_tidy(userdata);
    return 0;
}

/* Closing a window makes several changes, and the timer's slack gathers them into one round. */
static int on_changes(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    timer_set(((Store *)userdata)->timer, 0);
    return 0;
}

static void rules_add_shelf(StoreRules *rules, const char *name, ShelfRules shelf) {
    NamedRules *named = &rules->shelves[rules->n_shelves++];

    snprintf(named->name, sizeof(named->name), "%s", name);
    named->rules = shelf;
}

void store_configure(Store *store, const Settings *settings) {
    store->rules = (StoreRules){.max_use = settings->max_use,
                                .keep_free = settings->keep_free,
                                .incidents_max_use = settings->incidents_max_use};

    for (size_t i = 0; i < settings->n_recordings; i++) {
        const RecordingSettings *recording = &settings->recordings[i];

        rules_add_shelf(&store->rules, recording->name,
                        (ShelfRules){.keep_for = recording->keep_for,
                                     .compress = recording->sampling.compress});
    }
    rules_add_shelf(&store->rules, INCIDENTS_NAME,
                    (ShelfRules){.keep_for = settings->incidents_keep_for});
    store_tidy(store);
}

int store_new(sd_event *loop, const Settings *settings,
              void (*window_lost)(void *userdata, const char *shelf), void *userdata, Store **ret,
              Error *error) {
    Store *store = NEW(Store, 1);

    store->window_lost = window_lost;
    store->userdata = userdata;
    store->timer = timer_new(loop, NSEC_PER_SEC, on_timer, store);

    int r = keeper_init(&store->keeper, settings->state_directory, error);
    if (r >= 0 && (r = worker_new(loop, "tacho-store", &store->worker)) < 0)
        error_format(error, r, "cannot start the store's thread: %m");
    if (r < 0) {
        store_free(store);
        return r;
    }

    /* Without inotify each round reads the folders in full, and the timer alone brings it on. */
    if (store->keeper.inotify_fd >= 0 &&
        sd_event_add_io(loop, &store->changes, store->keeper.inotify_fd, EPOLLIN, on_changes,
                        store) >= 0)
        sd_event_source_set_enabled(store->changes, SD_EVENT_OFF);

    store_configure(store, settings);
    *ret = store;
    return 0;
}

void store_free(Store *store) {
    if (!store)
        return;

    store->closing = true;
    worker_free(store->worker);
    sd_event_source_disable_unref(store->timer);
    sd_event_source_disable_unref(store->changes);
    keeper_done(&store->keeper);
    free(store->summary.shelves);
    free(store);
}

const char *store_root(const Store *store) {
    return store->keeper.root;
}

const StoreSummary *store_summary(const Store *store) {
    return &store->summary;
}

static void search_shelf(Search *search, const Shelf *shelf) {
    const StoredWindow *window;

    DL_FOREACH(shelf->windows, window) {
        /* The time of a journal's last write says little about where its samples end. */
        bool ended =
            window->state == WINDOW_STATE_FINISHED
                ? window->end_wall <= search->query.since_wall
                : window->state == WINDOW_STATE_OPEN && clock_wall() <= search->query.since_wall;

        if (!ended && window->start_wall < search->query.until_wall)
            *ARRAY_APPEND(search->list.windows, search->list.n_windows) = (ListedWindow){
                shelf->name, window->start_wall, window->end_wall, window->size, window->state};
    }
}

static void search_run(void *data) {
    Search *search = data;
    Shelf *shelf;

    keeper_refresh(search->keeper, nullptr);
    LL_FOREACH(search->keeper->shelves, shelf)
        if (!search->shelf || strcasecmp(search->shelf, shelf->name) == 0)
            search_shelf(search, shelf);
}

static void search_done(void *data) {
    _cleanup_free_ Search *search = data;

    free(search->shelf);
    search->query.done(search->query.userdata, search->list);
}

void store_query(Store *store, const StoreQuery *query) {
    Search *search = NEW(Search, 1);

    *search = (Search){
        .keeper = &store->keeper,
        .query = *query,
        .shelf = query->shelf ? xstrdup(query->shelf) : nullptr,
    };
    worker_submit(store->worker, search_run, search_done, search);

    /* The search takes in the changes that would have brought on a round. */
    store_tidy(store);
}
