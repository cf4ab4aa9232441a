#include "common/alloc.h"
#include "common/text.h"
#include "daemon/control/control.h"
#include "daemon/incidents/triggers.h"
#include "daemon/status.h"

#define WINDOWS_PER_REPLY 200
/* Without "more", all go into one reply, and the rings are not drained while that is built. */
#define WINDOWS_AT_ONCE_MAX 20000

typedef struct Listing {
    Control *control;
    VarlinkCall *call;
    bool searching;
    WindowList list;
    size_t n_sent;
} Listing;

static void listing_free(Listing *listing) {
    listing->control->n_listings--;
    free(listing->list.windows);
    free(listing);
}

static json_t *window_to_json(const Manager *manager, const ListedWindow *window) {
    static const char *const states[] = {
        [WINDOW_STATE_FINISHED] = "finished",
        [WINDOW_STATE_OPEN] = "open",
        [WINDOW_STATE_ABANDONED] = "unfinished",
        [WINDOW_STATE_DAMAGED] = "damaged",
    };
    _cleanup_free_ char *path = window_path(store_root(manager->context.store), window->shelf,
                                            window->start_wall, window_kind(window->state));

    json_t *object = json_pack("{s:s, s:o, s:o, s:I, s:s, s:o}", "recording", window->shelf,
                               "start", wall_to_json(window->start_wall), "end",
                               wall_to_json(window->end_wall), "size", (json_int_t)window->size,
                               "state", states[window->state], "path", text_to_json(path));
    if (streq(window->shelf, INCIDENTS_NAME))
        triggers_describe_incident(manager->triggers, window->start_wall, object);
    return object;
}

static void listing_send(void *userdata) {
    Listing *listing = userdata;
    const Manager *manager = listing->control->manager;
    size_t end = listing->list.n_windows;
    json_t *windows = json_array();

    if (varlink_call_wants_more(listing->call))
        end = MIN(end, listing->n_sent + WINDOWS_PER_REPLY);
    while (listing->n_sent < end)
        json_array_append_new(windows,
                              window_to_json(manager, &listing->list.windows[listing->n_sent++]));

    json_t *reply = json_pack("{s:o}", "windows", windows);
    if (end < listing->list.n_windows)
        varlink_continue(listing->call, reply);
    else {
        varlink_reply(listing->call, reply);
        listing_free(listing);
    }
}

static void on_listed(void *userdata, WindowList list) {
    Listing *listing = userdata;

    listing->list = list;
    listing->searching = false;
    if (listing->call && !varlink_call_wants_more(listing->call) &&
        list.n_windows > WINDOWS_AT_ONCE_MAX)
        control_fail(
            TAKE_PTR(listing->call), "InvalidRequest",
            "%zu windows are too many for one reply; call with \"more\", or narrow the span",
            list.n_windows);
    if (listing->call)
        listing_send(listing);
    else
        listing_free(listing);
}

static void on_gone(void *userdata) {
    Listing *listing = userdata;

    listing->call = nullptr;
    if (!listing->searching)
        listing_free(listing);
}

void method_list(VarlinkCall *call, const json_t *parameters, void *userdata) {
    Control *control = userdata;
    StoreQuery query = {
        .shelf = parameter_text(parameters, "recording"),
        .until_wall = UINT64_MAX,
        .done = on_listed,
    };

    if (!control_parse_span(call, parameters, &query.since_wall, &query.until_wall) ||
        (query.shelf && !control_check_recording(control, call, query.shelf)) ||
        !control_admit(control, call, control->n_listings, LISTINGS_MAX, "listings"))
        return;

    Listing *listing = query.userdata = NEW(Listing, 1);
    *listing = (Listing){.control = control, .call = call, .searching = true};
    control->n_listings++;

    varlink_call_watch(call, on_gone, listing_send, listing);
    store_query(control->manager->context.store, &query);
}
