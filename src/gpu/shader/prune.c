#include "gpu/shader/prune.h"
#include "gpu/shader/lexer.h"
#include <string.h>

typedef struct function {
    wgnn_token name;
    const char *start, *end;
    bool called;
    double tokens; // With every call inlined.
} function;

typedef WGNN_LIST(function) functions;

static bool find_functions(const char *wgsl, functions *all) {
    for (wgnn_token t = wgnn_token_first(wgsl); t.kind; t = wgnn_token_after(t)) {
        if (!wgnn_token_is(t, "fn")) continue;
        function f = {.name = wgnn_token_after(t), .start = t.at};
        for (int depth = 0; t.kind && !(*t.at == '}' && --depth == 0); t = wgnn_token_after(t)) depth += *t.at == '{';
        f.end = t.at + t.length;
        if (!WGNN_LIST_PUSH(*all, f)) return false;
    }
    return true;
}

// Returns the function's tokens, with those of the functions that it calls. A built-in function has none.
static double mark_called(const functions *all, wgnn_token name) {
    for (function *f = all->at; f < all->at + all->count; f++) {
        if (f->name.length != name.length || memcmp(f->name.at, name.at, name.length) != 0) continue;
        if (f->called) return f->tokens;
        f->called = true;
        for (wgnn_token t = wgnn_token_after(f->name); t.at < f->end; t = wgnn_token_after(t))
            f->tokens += 1 + (t.kind == WGNN_TOKEN_WORD && t.at[t.length] == '(' ? mark_called(all, t) : 0);
        return f->tokens;
    }
    return 0;
}

static void note_features(const char *wgsl, wgnn_shader *s) {
    for (wgnn_token t = wgnn_token_first(wgsl); t.kind; t = wgnn_token_after(t)) {
        if (t.kind != WGNN_TOKEN_WORD) continue;
        s->uses_f16 |= wgnn_token_is(t, "f16") || wgnn_token_is(t, "vec2h") || wgnn_token_is(t, "vec4h");
        s->uses_subgroups |= strncmp(t.at, "subgroup", 8) == 0;
        s->uses_matrices |= strncmp(t.at, "fragment_", 9) == 0;
        s->uses_int8 |= wgnn_token_is(t, "int8") || wgnn_token_is(t, "fragment_b_int8");
    }
    s->uses_f16 |= s->uses_matrices;
    s->uses_subgroups |= s->uses_matrices;
}

wgnn_status wgnn_shader_prune(const char *wgsl, wgnn_shader *shader, wgnn_error *err) {
    functions all = {0};
    wgnn_text kept = {0};
    kept.failed = !find_functions(wgsl, &all);
    shader->inlined_tokens = mark_called(&all, wgnn_token_first("main"));
    for (size_t i = 0; i < all.count; i++) {
        if (all.at[i].called) continue;
        wgnn_text_append(&kept, wgsl, (size_t)(all.at[i].start - wgsl));
        wgsl = all.at[i].end + (*all.at[i].end == '\n');
    }
    wgnn_text_add(&kept, wgsl);
    if (!kept.failed) {
        note_features(kept.data, shader);
        wgnn_text_add(&shader->source, shader->uses_f16 ? "enable f16;\n" : "");
        wgnn_text_add(&shader->source, kept.data);
    }
    const bool failed = kept.failed || shader->source.failed;
    wgnn_text_free(&kept);
    wgnn_free(all.at);
    return failed ? wgnn_fail_memory(err) : WGNN_OK;
}
