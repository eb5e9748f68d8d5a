#include "graph/promotions.h"

static wgnn_key key_of(const char *layer) {
    wgnn_key key = {0};
    wgnn_key_add_string(&key, layer);
    return key;
}

wgnn_status wgnn_promote(wgnn_promotions *p, const char *layer, int earlier, wgnn_error *err) {
    enum { MOST_IN_A_RUN = 32 };
    if (p->all) return WGNN_OK;
    const bool all = earlier >= MOST_IN_A_RUN, first = all || !wgnn_promotion_of(p, layer);
    if (first && !WGNN_LIST_PUSH(p->layers, all ? "*" : layer)) return wgnn_fail_memory(err);
    p->all = all;
    if (all || wgnn_map_put(first ? &p->once : &p->twice, key_of(layer), p)) return WGNN_OK;
    p->layers.count -= first;
    return wgnn_fail_memory(err);
}

wgnn_promotion wgnn_promotion_of(const wgnn_promotions *p, const char *layer) {
    if (!p || !p->layers.count) return WGNN_NOT_PROMOTED;
    const wgnn_key key = key_of(layer);
    if (p->all || wgnn_map_get(&p->twice, key)) return WGNN_COMPUTES_F32;
    return wgnn_map_get(&p->once, key) ? WGNN_STORES_F32 : WGNN_NOT_PROMOTED;
}

int64_t wgnn_promotions_version(const wgnn_promotions *p) { return (int64_t)(p->layers.count + p->twice.count); }

void wgnn_promotions_free(wgnn_promotions *p) {
    wgnn_map_free(&p->once);
    wgnn_map_free(&p->twice);
    wgnn_free((void *)p->layers.at);
}
