#include "daemon/control/varlink-dispatch.h"

#include "common/alloc.h"

#define SERVICE "org.varlink.service"

static const char service_description[] = {
#embed "org.varlink.service.varlink" suffix(, 0)
};

static void refuse(VarlinkCall *call, const char *error, const char *key, const char *value) {
    varlink_fail(call, error, json_pack("{s:s}", key, value));
}

static void service_get_info(VarlinkCall *call, const json_t *parameters, void *userdata) {
    const VarlinkInterface *interface = userdata;

    varlink_reply(call, json_pack("{s:s, s:s, s:s, s:s, s:[s, s]}", "vendor", "tacho", "product",
                                  "tacho", "version", TACHO_VERSION, "url", "man:tacho(1)",
                                  "interfaces", SERVICE, interface->name));
}

static void service_get_description(VarlinkCall *call, const json_t *parameters, void *userdata) {
    const char *name = json_string_value(json_object_get(parameters, "interface"));
    const VarlinkInterface *interface = userdata;

    if (streq(name, SERVICE))
        varlink_reply(call, json_pack("{s:s}", "description", service_description));
    else if (streq(name, interface->name))
        varlink_reply(call, json_pack("{s:s}", "description", interface->description));
    else
        refuse(call, SERVICE ".InterfaceNotFound", "interface", name);
}

static const VarlinkMethod service_methods[] = {
    {"GetInfo", service_get_info, {{}}},
    {"GetInterfaceDescription", service_get_description, {{"interface", VARLINK_STRING, true}}},
    {},
};

static bool value_has_type(const json_t *value, VarlinkType type) {
    const json_t *item;
    size_t i;

    switch (type) {
    case VARLINK_STRING:
        return json_is_string(value);
    case VARLINK_INT:
        return json_is_integer(value);
    case VARLINK_BOOL:
        return json_is_boolean(value);
    case VARLINK_STRINGS:
        json_array_foreach(value, i, item)
            if (!json_is_string(item))
                return false;
        return json_is_array(value);
    }
    return false;
}

/* The name of one that is unknown, missing or of the wrong type, or nullptr. */
static const char *find_bad_parameter(const VarlinkMethod *method, json_t *parameters) {
    const VarlinkParameter *known;
    const json_t *value;
    const char *name;

    json_object_foreach(parameters, name, value) {
        for (known = method->parameters; known->name && !streq(known->name, name);)
            known++;
        if (!known->name ||
            !(value_has_type(value, known->type) || (json_is_null(value) && !known->required)))
            return name;
    }

    for (known = method->parameters; known->name; known++)
        if (known->required && !json_object_get(parameters, known->name))
            return known->name;
    return nullptr;
}

void varlink_dispatch(const VarlinkInterface *interface, VarlinkCall *call, const char *method,
                      json_t *parameters, void *userdata) {
    const char *dot = strrchr(method, '.');
    _cleanup_free_ char *owner = xstrndup(method, dot ? dot - method : 0);
    bool builtin = streq(owner, SERVICE);

    if (!dot || (!builtin && !streq(owner, interface->name))) {
        refuse(call, SERVICE ".InterfaceNotFound", "interface", owner);
        return;
    }

    const VarlinkMethod *found = builtin ? service_methods : interface->methods;
    while (found->name && !streq(found->name, dot + 1))
        found++;

    const char *bad = find_bad_parameter(found, parameters);
    if (!found->name)
        refuse(call, SERVICE ".MethodNotFound", "method", method);
    else if (bad)
        refuse(call, SERVICE ".InvalidParameter", "parameter", bad);
    else
        found->handle(call, parameters, builtin ? (void *)interface : userdata);
}
