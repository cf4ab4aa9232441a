#include "collectors/binaries/kernel.h"

#include <malloc.h>

#include "collectors/binaries/errand.h"
#include "collectors/binaries/kallsyms.h"
#include "collectors/binaries/kernel-probe.h"
#include "collectors/binaries/symbol-cache.h"
#include "collectors/host/hotplug.h"
#include "common/alloc.h"

#define REFRESH_INTERVAL (50 * NSEC_PER_MSEC)

/* No refresh for this long means that nobody was recording, and so that KSYMBOL records were
 * missed.
 */
#define UNWATCHED_AFTER (3 * NSEC_PER_SEC)

/* For samples that are still on their way. */
#define DEPARTED_KEPT (30 * NSEC_PER_SEC)

#define STILL_THERE UINT64_MAX

/* A module or loose code, and when it may have been at its address. */
typedef struct Tenant {
    KernelRegion region;
    uint64_t until;
    char *module; /* without brackets */
    bool listed;  /* a module whose symbols we have */
} Tenant;

struct KernelCode {
    uint64_t serial, version;
    KernelRegion image;
    SignalCode signal_code;
    Tenant *tenants;
    size_t n_tenants;

    Errands errands;
    atomic_bool cancelled;
    bool reading, read;
    Kallsyms kallsyms;
    bool loose_missed; /* loose code may have come that only kallsyms knows of */
    SymbolCache cache;

    uint64_t refreshed;
    Hotplug hotplug;
    uint64_t bpf_listed; /* at most once a refresh */
    uint32_t last_bpf_id;
    bool bpf_denied;
};

KernelCode *kernel_code_new(void) {
    KernelCode *kernel = NEW(KernelCode, 1);

    kernel->image.serial = ++kernel->serial;
    return kernel;
}

static void tenant_done(Tenant *tenant) {
    free((char *)tenant->region.name);
    free(tenant->module);
}

void kernel_code_free(KernelCode *kernel) {
    if (!kernel)
        return;

    kernel->cancelled = true;
    errands_done(&kernel->errands);
    for (size_t i = 0; i < kernel->n_tenants; i++)
        tenant_done(&kernel->tenants[i]);
    free(kernel->tenants);
    free((char *)kernel->image.name);
    kallsyms_done(&kernel->kallsyms);
    symbol_cache_done(&kernel->cache);
    hotplug_done(&kernel->hotplug);
    free(kernel);
}

#define TENANTS_FOREACH(tenant, kernel)                                                            \
    for (Tenant * (tenant) = (kernel)->tenants,                                                    \
                  *end_ = (tenant) ? (tenant) + (kernel)->n_tenants : nullptr;                     \
         (tenant) != end_; (tenant)++)

static Tenant *kernel_add_tenant(KernelCode *kernel, const KernelRegion *region, uint64_t since) {
    Tenant *tenant = ARRAY_APPEND(kernel->tenants, kernel->n_tenants);

    *tenant = (Tenant){.region = *region, .until = STILL_THERE};
    tenant->region.since = since;
    tenant->region.serial = ++kernel->serial;
    tenant->region.name = xstrdup(region->name);
    kernel->version++;
    return tenant;
}

static void kernel_end_tenant(KernelCode *kernel, Tenant *tenant, uint64_t time) {
    tenant->until = MAX(time, tenant->region.since);
    kernel->version++;
}

static bool tenant_is_present(const Tenant *tenant, KernelRegionKind kind) {
    return tenant->region.kind == kind && tenant->until == STILL_THERE;
}

static Tenant *kernel_find_present(KernelCode *kernel, KernelRegionKind kind, uint64_t start) {
    TENANTS_FOREACH(tenant, kernel)
        if (tenant_is_present(tenant, kind) && tenant->region.start == start)
            return tenant;
    return nullptr;
}

static void kernel_add_loose(KernelCode *kernel, const KernelRegion *region, uint64_t since) {
    TENANTS_FOREACH(old, kernel) {
        if (!tenant_is_present(old, KERNEL_KSYMBOL) || old->region.end <= region->start ||
            old->region.start >= region->end)
            continue;

        /* Or else its end was guessed too high. */
        if (old->region.start >= region->start)
            kernel_end_tenant(kernel, old, since);
        else
            old->region.end = region->start;
    }
    kernel_add_tenant(kernel, region, since);
}

void kernel_code_apply(KernelCode *kernel, const Record *record) {
    uint64_t start = record->ksymbol.address;

    if (!(record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)) {
        KernelRegion region = {KERNEL_KSYMBOL, .start = start, .end = start + record->ksymbol.size,
                               .name = record->ksymbol.name};

        kernel_add_loose(kernel, &region, record->time);
        return;
    }

    Tenant *tenant = kernel_find_present(kernel, KERNEL_KSYMBOL, start);
    if (tenant && tenant->region.since <= record->time)
        kernel_end_tenant(kernel, tenant, record->time);
}

/* A module that is rebuilt and loaded again tends to get its old address. */
static bool modules_hold(const KernelRegions *modules, const Tenant *tenant) {
    for (size_t i = 0; i < modules->n; i++)
        if (modules->items[i].start == tenant->region.start &&
            streq(modules->items[i].name, tenant->region.name)) {
            BuildId build_id = kernel_probe_build_id(tenant->module);

            return build_id_equal(&build_id, &tenant->region.build_id);
        }
    return false;
}

static void kernel_list_modules(KernelCode *kernel, uint64_t now) {
    _cleanup_(kernel_regions_done) KernelRegions modules;

    kernel_probe_modules(&modules);
    TENANTS_FOREACH(tenant, kernel)
        if (tenant_is_present(tenant, KERNEL_MODULE) && !modules_hold(&modules, tenant))
            kernel_end_tenant(kernel, tenant, now);

    for (size_t i = 0; i < modules.n; i++) {
        const KernelRegion *module = &modules.items[i];

        Tenant *tenant = kernel_find_present(kernel, KERNEL_MODULE, module->start);
        if (!tenant) {
            tenant = kernel_add_tenant(kernel, module, kernel->refreshed);
            tenant->module = xstrndup(module->name + 1, strlen(module->name) - 2);
            tenant->region.build_id = kernel_probe_build_id(tenant->module);
        }
        tenant->region.end = module->end;
    }
}

/* A recording of chosen processes gets no KSYMBOL records for what others load. */
static void kernel_list_new_bpf(KernelCode *kernel) {
    _cleanup_(kernel_regions_done) KernelRegions programs = {};

    if (kernel->bpf_denied || kernel->loose_missed || kernel->bpf_listed == kernel->refreshed)
        return;
    kernel->bpf_listed = kernel->refreshed;
    kernel->bpf_denied = kernel_probe_bpf(&kernel->last_bpf_id, &programs) < 0;

    for (size_t i = 0; i < programs.n; i++) {
        const KernelRegion *program = &programs.items[i];
        const Tenant *known = kernel_find_present(kernel, KERNEL_KSYMBOL, program->start);

        if (!known || known->region.since < program->since)
            kernel_add_loose(kernel, program, program->since);
    }
}

static void kernel_forget_departed(KernelCode *kernel, uint64_t now) {
    for (size_t i = kernel->n_tenants; i-- > 0;)
        if (kernel->tenants[i].until < now && now - kernel->tenants[i].until > DEPARTED_KEPT) {
            tenant_done(&kernel->tenants[i]);
            kernel->tenants[i] = kernel->tenants[--kernel->n_tenants];
        }
}

void kernel_code_refresh(KernelCode *kernel) {
    uint64_t now = clock_now();

    /* From the moment kallsyms was read, changes must be followed. */
    if (kernel->read && now - kernel->refreshed > UNWATCHED_AFTER / 2)
        kernel_code_image(kernel);
    if (!kernel->image.start || now - kernel->refreshed < REFRESH_INTERVAL)
        return;

    if (now - kernel->refreshed > UNWATCHED_AFTER) {
        kernel->loose_missed = true;
        TENANTS_FOREACH(tenant, kernel)
            if (tenant_is_present(tenant, KERNEL_KSYMBOL))
                kernel_end_tenant(kernel, tenant, kernel->refreshed);
    }
    if (hotplug_happened(&kernel->hotplug))
        kernel_list_modules(kernel, now);
    kernel_forget_departed(kernel, now);
    kernel->refreshed = now;
}

/* kallsyms has the full names, and bpf() the true sizes. Without those, code that has no symbol,
 * such as a seccomp filter, could pass for the program before it. */
static void kernel_take_loose(KernelCode *kernel, uint64_t since) {
    _cleanup_(kernel_regions_done) KernelRegions programs = {};

    kernel->last_bpf_id = 0;
    kernel->bpf_denied = kernel_probe_bpf(&kernel->last_bpf_id, &programs) < 0;

    for (size_t i = 0; i < kernel->kallsyms.n_loose; i++) {
        const LooseSymbol *symbol = &kernel->kallsyms.loose[i];
        KernelRegion region = {KERNEL_KSYMBOL, .start = symbol->start, .end = symbol->end,
                               .name = symbol->name};

        for (size_t j = 0; j < programs.n; j++)
            if (programs.items[j].start == region.start)
                region.end = programs.items[j].end;

        /* The kernel's records know better. */
        bool told = false;
        TENANTS_FOREACH(tenant, kernel)
            told |= tenant->region.start == region.start && tenant->until > since;
        if (!told)
            kernel_add_tenant(kernel, &region, since);
    }

    /* These came after kallsyms was read, or are kept out of it by net.core.bpf_jit_kallsyms. */
    for (size_t i = 0; i < programs.n; i++)
        if (!kernel_find_present(kernel, KERNEL_KSYMBOL, programs.items[i].start))
            kernel_add_loose(kernel, &programs.items[i], since);
    kernel->loose_missed = false;
}

static void kernel_read(void *data) {
    KernelCode *kernel = data;
    PackedSymbols image = TAKE_STRUCT(kernel->kallsyms.image);

    kallsyms_done(&kernel->kallsyms);
    kallsyms_read(&kernel->kallsyms, &kernel->cancelled);

    /* The image does not change, so a reading that fails need not cost its names. */
    if (kernel->kallsyms.start)
        packed_symbols_done(&image);
    else
        kernel->kallsyms.image = image;
    malloc_trim(0);
}

/* Modules are listed first, so that each that counts as listed was there to be read. */
static void kernel_start_reading(KernelCode *kernel) {
    uint64_t now = clock_now();

    hotplug_happened(&kernel->hotplug);
    kernel_list_modules(kernel, now);
    kernel->refreshed = now;
    TENANTS_FOREACH(tenant, kernel)
        tenant->listed = tenant_is_present(tenant, KERNEL_MODULE);

    kernel->reading = errand_start(&kernel->errands, kernel_read, kernel) >= 0;
    if (!kernel->reading)
        kernel_read(kernel);
    kernel->read = true;
}

static void kernel_finish_reading(KernelCode *kernel, uint64_t since) {
    if (TAKE_VALUE(kernel->reading, false))
        errand_finish(&kernel->errands);
    errands_done(&kernel->errands);

    symbol_cache_done(&kernel->cache);
    if (kernel->kallsyms.start)
        kernel_take_loose(kernel, since);
}

void kernel_code_prepare(KernelCode *kernel, void (*wait)(void *userdata), void *userdata) {
    kernel->errands.waiter = (Waiter){wait, userdata};
    if (!kernel->read)
        kernel_start_reading(kernel);
}

const KernelRegion *kernel_code_image(KernelCode *kernel) {
    KernelRegion *image = &kernel->image;

    if (image->name)
        return image;
    if (!kernel->read)
        kernel_start_reading(kernel);
    kernel_finish_reading(kernel, 0);

    image->start = kernel->kallsyms.start;
    image->end = kernel->kallsyms.end;
    image->name = xasprintf("[kernel.kallsyms]%s", kernel->kallsyms.anchor ?: "_text");
    image->build_id = kernel_probe_build_id(nullptr);
    kernel->signal_code = kernel->kallsyms.signal_code;
    return image;
}

const SignalCode *kernel_code_signals(KernelCode *kernel) {
    kernel_code_image(kernel);
    return &kernel->signal_code;
}

static bool region_holds(const KernelRegion *region, uint64_t address) {
    return region->start <= address && address < region->end;
}

static bool tenant_is_there(const Tenant *tenant, uint64_t time) {
    return tenant->region.since <= time && time < tenant->until;
}

const KernelRegion *kernel_code_next_module(const KernelCode *kernel, uint64_t time, size_t *at) {
    while (*at < kernel->n_tenants) {
        const Tenant *tenant = &kernel->tenants[(*at)++];

        if (tenant_is_present(tenant, KERNEL_MODULE) && tenant_is_there(tenant, time))
            return &tenant->region;
    }
    return nullptr;
}

/* Loose code may lie in what a module claims. Two modules leave it open which of them it was. */
static Tenant *kernel_find_tenant(KernelCode *kernel, uint64_t address, uint64_t time) {
    Tenant *module = nullptr;
    size_t n_modules = 0;

    TENANTS_FOREACH(tenant, kernel) {
        if (!region_holds(&tenant->region, address) || !tenant_is_there(tenant, time))
            continue;
        if (tenant->region.kind == KERNEL_KSYMBOL)
            return tenant;
        module = tenant;
        n_modules++;
    }
    return n_modules == 1 ? module : nullptr;
}

/* kallsyms is read again only when a sample needs what was added to it. */
static Tenant *kernel_need_tenant(KernelCode *kernel, uint64_t address, uint64_t time) {
    kernel_list_new_bpf(kernel);

    Tenant *tenant = kernel_find_tenant(kernel, address, time);
    bool unlisted = tenant && tenant_is_present(tenant, KERNEL_MODULE) && !tenant->listed;

    if (!unlisted && (tenant || !kernel->loose_missed))
        return tenant;

    kernel_start_reading(kernel);
    kernel_finish_reading(kernel, time - MIN(time, UNWATCHED_AFTER / 2));
    return kernel_find_tenant(kernel, address, time);
}

const KernelRegion *kernel_code_find(KernelCode *kernel, uint64_t address, uint64_t time) {
    if (region_holds(kernel_code_image(kernel), address))
        return &kernel->image;

    Tenant *tenant = kernel_need_tenant(kernel, address, time);
    return tenant ? &tenant->region : nullptr;
}

static bool kernel_look_up(KernelCode *kernel, PackedSymbols *table, uint64_t address,
                           Symbol *ret) {
    if (symbol_cache_find(&kernel->cache, address, ret))
        return true;
    if (!packed_symbols_find(table, address, ret))
        return false;
    symbol_cache_add(&kernel->cache, ret->start, ret->size, ret->name);
    return true;
}

bool kernel_code_symbol(KernelCode *kernel, uint64_t address, uint64_t time, Symbol *ret) {
    if (region_holds(kernel_code_image(kernel), address))
        return kernel_look_up(kernel, &kernel->kallsyms.image, address, ret);

    const Tenant *tenant = kernel_need_tenant(kernel, address, time);
    if (!tenant)
        return false;

    const KernelRegion *region = &tenant->region;
    if (region->kind == KERNEL_KSYMBOL) {
        *ret = (Symbol){region->start, region->end - region->start, tenant->region.since,
                        region->name, .module = startswith(region->name, "bpf_") ? "bpf" : ""};
        return true;
    }

    if (!tenant->listed || !kernel_look_up(kernel, &kernel->kallsyms.modules, address, ret) ||
        ret->start < region->start)
        return false;
    ret->size = MIN(ret->size, region->end - ret->start);
    ret->since = tenant->region.since;
    ret->module = tenant->module;
    return true;
}

void kernel_code_compress(KernelCode *kernel) {
    if (kernel->reading)
        return;
    packed_symbols_compress(&kernel->kallsyms.image);
    packed_symbols_compress(&kernel->kallsyms.modules);
}

uint64_t kernel_code_version(const KernelCode *kernel) {
    return kernel->version;
}
