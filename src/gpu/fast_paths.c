#include "gpu/fast_paths.h"
#include "gpu/backend.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct fast_path {
    const char *name;
    wgnn_fast_path bit;
    uint32_t needs;
} paths[] = {
    {"f16", WGNN_PATH_F16},
    {"subgroups", WGNN_PATH_SUBGROUPS},
    {"tensor_cores", WGNN_PATH_TENSOR_CORES, .needs = WGNN_PATH_F16 | WGNN_PATH_SUBGROUPS},
    {"fragment_layout", WGNN_PATH_FRAGMENT_LAYOUT, .needs = WGNN_PATH_TENSOR_CORES},
    {"int8", WGNN_PATH_INT8, .needs = WGNN_PATH_FRAGMENT_LAYOUT},
    {"int8_dots", WGNN_PATH_INT8_DOTS},
};

uint32_t wgnn_fast_paths_on(const wgnn_caps *caps) {
    const wgnn_adapter *a = &caps->adapter;
    return (a->has_f16 ? WGNN_PATH_F16 : 0) | (a->subgroup_size ? WGNN_PATH_SUBGROUPS : 0) |
           (a->matrix_m ? WGNN_PATH_TENSOR_CORES : 0) | (caps->fragments.sharing ? WGNN_PATH_FRAGMENT_LAYOUT : 0) |
           (caps->int8_matrix_k ? WGNN_PATH_INT8 : 0) | (caps->int8_dots ? WGNN_PATH_INT8_DOTS : 0);
}

static void clear(wgnn_caps *caps, wgnn_fast_path path) {
    wgnn_adapter *a = &caps->adapter;
    switch (path) {
    case WGNN_PATH_F16: a->has_f16 = 0; break;
    case WGNN_PATH_SUBGROUPS: a->subgroup_size = 0; break;
    case WGNN_PATH_TENSOR_CORES: a->matrix_m = a->matrix_n = a->matrix_k = 0; break;
    case WGNN_PATH_FRAGMENT_LAYOUT: caps->fragments.sharing = 0; break;
    case WGNN_PATH_INT8: caps->int8_matrix_k = 0; break;
    case WGNN_PATH_INT8_DOTS: caps->int8_dots = false; break;
    }
}

void wgnn_fast_path_switch_off(wgnn_device *dev, wgnn_fast_path path, const char *reason) {
    wgnn_candidate *c = &dev->self;
    uint32_t going = 0;
    for (const struct fast_path *p = paths; p < paths + WGNN_COUNT(paths); p++) {
        if (!(wgnn_fast_paths_on(&c->caps) & p->bit) || (p->bit != path && !(p->needs & going))) continue;
        going |= p->bit;
        clear(&c->caps, p->bit);
        const size_t used = strlen(c->switched_off);
        snprintf(c->switched_off + used, sizeof c->switched_off - used, "%s%s: %s", used ? "; " : "", p->name,
                 p->bit == path ? reason : "needs a path that is off");
    }
}

static wgnn_status refuse_list(const char *list, wgnn_error *err) {
    wgnn_error_set(err, WGNN_INVALID, "WGNN_DISABLE is '%.200s'; it can name", list);
    for (size_t i = 0; err && i < WGNN_COUNT(paths); i++)
        wgnn_error_set(err, WGNN_INVALID, "%s%s %s", err->message, i ? "," : "", paths[i].name);
    return WGNN_INVALID;
}

wgnn_status wgnn_fast_paths_obey_environment(wgnn_device *dev, wgnn_error *err) {
    const char *list = wgnn_getenv("WGNN_DISABLE");
    for (const char *word = list ? list : ""; *(word += strspn(word, ", "));) {
        const size_t length = strcspn(word, ", ");
        size_t i = 0;
        while (i < WGNN_COUNT(paths) && (strncmp(word, paths[i].name, length) != 0 || paths[i].name[length])) i++;
        if (i == WGNN_COUNT(paths)) return refuse_list(list, err);
        wgnn_fast_path_switch_off(dev, paths[i].bit, "named in WGNN_DISABLE");
        word += length;
    }
    return WGNN_OK;
}
