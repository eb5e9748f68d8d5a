#include "gpu/adapters.h"
#include "base/platform.h"
#include <ctype.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { BACKENDS = 2 }; // Their ids are 1 and 2, in order of preference.

struct wgnn_adapters {
    WGNN_LIST(wgnn_candidate) all;
};

const char *wgnn_backend_name(wgnn_backend backend) {
    if (backend == WGNN_BACKEND_VULKAN) return "vulkan";
    return backend == WGNN_BACKEND_WEBGPU ? "webgpu" : "default";
}

const wgnn_backend_ops *wgnn_backend_find(wgnn_backend id) {
#if WGNN_VULKAN
    if (id == WGNN_BACKEND_VULKAN) return &wgnn_vulkan;
#endif
#if WGNN_WEBGPU
    if (id == WGNN_BACKEND_WEBGPU) return &wgnn_webgpu;
#endif
    return NULL;
}

void wgnn_candidate_settle(wgnn_candidate *c) {
    c->caps.adapter.name = c->name;
    c->caps.adapter.driver = c->driver;
    c->caps.adapter.switched_off = c->switched_off;
}

void wgnn_connection_close(wgnn_connection *c) {
    if (c->ops) c->ops->disconnect(c);
    wgnn_free(c->candidates.at);
    *c = (wgnn_connection){0};
}

// Hardware before software, and among software drivers the newest.
static bool is_better(const wgnn_candidate *a, const wgnn_candidate *b) {
    static const int merit[] = {[WGNN_ADAPTER_DISCRETE] = 3,
                                [WGNN_ADAPTER_INTEGRATED] = 2,
                                [WGNN_ADAPTER_OTHER] = 1,
                                [WGNN_ADAPTER_SOFTWARE] = 0};
    const wgnn_adapter_kind kind = a->caps.adapter.kind, other = b->caps.adapter.kind;
    if (kind != other) return merit[kind] > merit[other];
    return kind == WGNN_ADAPTER_SOFTWARE && a->driver_version > b->driver_version;
}

static wgnn_status connect(wgnn_backend id, wgnn_connection *c, wgnn_error *err) {
    c->ops = wgnn_backend_find(id);
    if (!c->ops) return wgnn_fail(err, WGNN_NO_DEVICE, "this build has no %s back end", wgnn_backend_name(id));
    WGNN_TRY(c->ops->connect(c, err));
    if (!c->candidates.count)
        return wgnn_fail(err, WGNN_NO_DEVICE, "%s finds no usable adapter", wgnn_backend_name(id));
    wgnn_candidate *at = c->candidates.at;
    for (size_t i = 1; i < c->candidates.count; i++) { // A stable sort, so that the driver's order breaks ties.
        const wgnn_candidate moving = at[i];
        size_t place = i;
        for (; place > 0 && is_better(&moving, &at[place - 1]); place--) at[place] = at[place - 1];
        at[place] = moving;
    }
    for (size_t i = 0; i < c->candidates.count; i++) {
        at[i].caps.adapter.index = (uint32_t)i;
        at[i].caps.adapter.backend = id;
    }
    return WGNN_OK;
}

// Visits the back ends that are wanted, and remembers why any of them is of no use.
typedef struct search {
    wgnn_backend wanted;
    wgnn_connection connections[BACKENDS + 1];
    wgnn_error reasons;
} search;

// A forked child inherits the driver's state without its threads. Mesa then seems to work, and crashes at exit.
static bool drivers_are_inherited(void) {
    static _Atomic int64_t first;
    int64_t owner = 0;
    return !atomic_compare_exchange_strong(&first, &owner, wgnn_process_id()) && owner != wgnn_process_id();
}

static wgnn_status search_backend(search *s, wgnn_backend id, wgnn_error *err) {
    if (drivers_are_inherited())
        return wgnn_fail(err, WGNN_INVALID, "the GPU driver was in use before this process forked; spawn a process");
    if ((size_t)s->wanted > BACKENDS) return wgnn_fail(err, WGNN_INVALID, "there is no back end %d", (int)s->wanted);
    if (s->wanted && s->wanted != id) return WGNN_OK;
    wgnn_error why;
    const wgnn_status st = connect(id, &s->connections[id], &why);
    if (!st) return WGNN_OK;
    wgnn_connection_close(&s->connections[id]);
    if (st == WGNN_OUT_OF_MEMORY) return wgnn_fail(err, st, "%s", why.message);
    wgnn_error_set(&s->reasons, st, "%s%s%s", s->reasons.message, s->reasons.status ? "; " : "", why.message);
    return WGNN_OK;
}

static wgnn_status nothing_found(const search *s, wgnn_error *err) {
    return wgnn_fail(err, WGNN_NO_DEVICE,
                     "no GPU driver was found (%s): install your GPU's Vulkan driver, or Mesa's lavapipe "
                     "(mesa-vulkan-drivers) to run on the CPU",
                     s->reasons.message);
}

static void search_end(search *s) {
    for (int id = 1; id <= BACKENDS; id++) wgnn_connection_close(&s->connections[id]);
}

static bool contains(const char *text, const char *part) {
    for (;; text++) {
        size_t i = 0;
        while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i])) i++;
        if (!part[i]) return true;
        if (!*text) return false;
    }
}

// One or two digits are an index. A longer number is part of a name, as in "4090".
static bool matches(const wgnn_candidate *c, const char *wanted) {
    const size_t digits = strspn(wanted, "0123456789");
    if (digits && digits <= 2 && !wanted[digits]) return strtoul(wanted, NULL, 10) == c->caps.adapter.index;
    return contains(c->name, wanted);
}

static wgnn_status backend_from_environment(wgnn_backend *backend, wgnn_error *err) {
    const char *name = wgnn_getenv("WGNN_BACKEND");
    if (*backend || !name || !*name) return WGNN_OK;
    for (int id = 0; id <= BACKENDS; id++) {
        *backend = (wgnn_backend)id;
        if (contains(name, wgnn_backend_name(*backend)) && contains(wgnn_backend_name(*backend), name)) return WGNN_OK;
    }
    return wgnn_fail(err, WGNN_INVALID, "WGNN_BACKEND is '%s'; it has to be vulkan or webgpu", name);
}

wgnn_status wgnn_adapter_choose(wgnn_device *dev, const wgnn_device_desc *desc, wgnn_error *err) {
    search s = {.wanted = desc->backend};
    WGNN_TRY(backend_from_environment(&s.wanted, err));
    const char *wanted = desc->adapter ? desc->adapter : wgnn_getenv("WGNN_DEVICE");
    if (!wanted) wanted = "";
    // Loading a driver takes as long as starting the shader compiler, so they are done side by side.
    const wgnn_backend_ops *likely = wgnn_backend_find(s.wanted ? s.wanted : WGNN_BACKEND_VULKAN);
    if (dev->first_start && likely && likely->warm_up) dev->warming = wgnn_thread_start(likely->warm_up, NULL);

    const wgnn_candidate *best = NULL;
    wgnn_error seen = {0}; // The adapters that did not match.
    wgnn_status st = WGNN_OK;
    // Connecting is slow, so a later back end is tried only if it might offer hardware where this one has none.
    for (int id = 1; id <= BACKENDS && !st && (!best || (!*wanted && best->caps.adapter.kind == WGNN_ADAPTER_SOFTWARE));
         id++) {
        st = search_backend(&s, (wgnn_backend)id, err);
        for (size_t i = 0; i < s.connections[id].candidates.count; i++) {
            const wgnn_candidate *c = &s.connections[id].candidates.at[i];
            if (!matches(c, wanted)) {
                wgnn_error_set(&seen, WGNN_NO_DEVICE, "%s%s%s %zu '%s'", seen.message, seen.status ? ", " : "",
                               wgnn_backend_name((wgnn_backend)id), i, c->name);
                continue;
            }
            if (!best || c->caps.adapter.kind != WGNN_ADAPTER_SOFTWARE) best = c;
            break;
        }
    }
    if (!st && best) {
        dev->self = *best;
        dev->connection = s.connections[best->caps.adapter.backend];
        s.connections[best->caps.adapter.backend] = (wgnn_connection){0};
        dev->ops = dev->connection.ops;
    } else if (!st && seen.status) {
        st = wgnn_fail(err, WGNN_NO_DEVICE, "no adapter matches '%s'; there are: %s", wanted, seen.message);
    } else if (!st) {
        st = nothing_found(&s, err);
    }
    search_end(&s);
    return st;
}

wgnn_status wgnn_adapters_list(wgnn_backend backend, wgnn_adapters **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "wgnn_adapters_list: out is NULL");
    *out = NULL;
    wgnn_adapters *list = wgnn_alloc(1, sizeof *list);
    if (!list) return wgnn_fail_memory(err);
    search s = {.wanted = backend};
    wgnn_status st = WGNN_OK;
    for (int id = 1; id <= BACKENDS && !st; id++) {
        st = search_backend(&s, (wgnn_backend)id, err);
        for (size_t i = 0; !st && i < s.connections[id].candidates.count; i++)
            if (!WGNN_LIST_PUSH(list->all, s.connections[id].candidates.at[i])) st = wgnn_fail_memory(err);
    }
    if (!st && !list->all.count) st = nothing_found(&s, err);
    search_end(&s);
    if (st) {
        wgnn_adapters_free(list);
        return st;
    }
    for (size_t i = 0; i < list->all.count; i++) wgnn_candidate_settle(&list->all.at[i]);
    *out = list;
    return WGNN_OK;
}

size_t wgnn_adapters_count(const wgnn_adapters *list) { return list ? list->all.count : 0; }

const wgnn_adapter *wgnn_adapters_get(const wgnn_adapters *list, size_t index) {
    return index < wgnn_adapters_count(list) ? &list->all.at[index].caps.adapter : NULL;
}

void wgnn_adapters_free(wgnn_adapters *list) {
    if (list) wgnn_free(list->all.at);
    wgnn_free(list);
}
