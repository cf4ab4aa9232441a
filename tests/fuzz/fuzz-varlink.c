/* A client that writes the input to a server, and hangs up at some point without reading. */

#include <sys/socket.h>

#include "common/text.h"
#include "daemon/control/varlink-server.h"

static void echo(VarlinkCall *call, const json_t *parameters, void *userdata) {
    assert(json_is_string(json_object_get(parameters, "text")));
    varlink_continue(call, json_deep_copy(parameters));
    varlink_reply(call, json_deep_copy(parameters));
}

static void never_answer(VarlinkCall *call, const json_t *parameters, void *userdata) {
    varlink_call_watch(call, free, nullptr, malloc(1));
}

static const VarlinkMethod methods[] = {
    {"Echo",
     echo,
     {{"text", VARLINK_STRING, true},
      {"list", VARLINK_STRINGS, false},
      {"count", VARLINK_INT, false},
      {"flag", VARLINK_BOOL, false}}},
    {"Wait", never_answer, {{}}},
    {},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const VarlinkInterface interface = {"a.b", "interface a.b", methods};
    _cleanup_(sd_event_unrefp) sd_event *loop = nullptr;
    int ends[2];

    if (sd_event_new(&loop) < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();

    VarlinkServer *server = varlink_server_new(loop, &interface, nullptr);
    if (varlink_server_add(server, ends[0], (struct ucred){}) < 0 || write(ends[1], data, size) < 0)
        abort();

    for (size_t turns = size % 16; turns > 0; turns--)
        sd_event_run(loop, 0);
    close(ends[1]);
    while (sd_event_run(loop, 0) > 0)
        continue;

    varlink_server_free(server);
    return 0;
}
