#include "gpu/shader/declare.h"
#include "base/shape.h"
#include <stdlib.h>
#include <string.h>

static wgnn_status declare_buffer(wgnn_declarations *d, const char *name, wgnn_token type, bool written,
                                  wgnn_error *err) {
    wgnn_shader *s = d->shader;
    if (s->buffer_count == WGNN_MAX_BINDINGS) return wgnn_fail(err, WGNN_INTERNAL, "too many buffers");
    wgnn_shader_buffer *b = &s->buffers[s->buffer_count];
    *b = (wgnn_shader_buffer){.written = written, .writable = written || d->writable >> s->buffer_count & 1U};
    memcpy(b->name, name, sizeof b->name);
    wgnn_text_format(d->body, "@group(0) @binding(%zu) var<storage, %s> %s: array<%.*s>;\n", ++s->buffer_count,
                     b->writable ? "read_write" : "read", name, (int)strcspn(type.at, " "), type.at);
    return WGNN_OK;
}

static wgnn_status declare_param(wgnn_declarations *d, const char *name, wgnn_token type, wgnn_error *err) {
    wgnn_shader *s = d->shader;
    wgnn_shader_param param = {.divisor = wgnn_token_is(type, "divisor")};
    if (!param.divisor && !wgnn_token_is(type, "u32") && !wgnn_token_is(type, "i32") && !wgnn_token_is(type, "f32"))
        return wgnn_fail(err, WGNN_INTERNAL, "a parameter is u32, i32, f32 or divisor");
    for (size_t i = 0; i < s->params.count; i++) { // Snippets may each declare one that they share.
        if (strcmp(s->params.at[i].name, name) != 0) continue;
        s->params.at[i].divisor |= param.divisor;
        return WGNN_OK;
    }
    memcpy(param.name, name, sizeof param.name);
    memcpy(param.type, param.divisor ? "u32" : type.at, 3);
    return WGNN_LIST_PUSH(s->params, param) ? WGNN_OK : wgnn_fail_memory(err);
}

// The type is followed by its count in square brackets.
static wgnn_status declare_shared(wgnn_declarations *d, const char *name, wgnn_token type, wgnn_error *err) {
    const char *bracket = strchr(type.at, '[');
    const long count = bracket ? strtol(bracket + 1, NULL, 10) : 0;
    if (count < 1) return wgnn_fail(err, WGNN_INTERNAL, "workgroup memory needs a count, as in f32[64]");
    const size_t lanes = strncmp(type.at, "vec", 3) != 0 ? 1 : (type.at[3] == '2' ? 2 : 4);
    const size_t size = bracket[-1] == 'h' || wgnn_token_is(type, "f16") ? 2 : 4;
    d->shader->shared_bytes += (size_t)wgnn_round_up((int64_t)((size_t)count * lanes * size), 16);
    wgnn_text_format(d->body, "var<workgroup> %s: array<%.*s, %ld>;\n", name, (int)(bracket - type.at), type.at, count);
    return WGNN_OK;
}

wgnn_status wgnn_declare(wgnn_declarations *d, wgnn_token directive, wgnn_error *err) {
    wgnn_token type = directive;
    while (type.kind && !wgnn_token_is(type, ":")) type = wgnn_token_after(type);
    type = wgnn_token_after(type);
    if (type.kind != WGNN_TOKEN_WORD) return wgnn_fail(err, WGNN_INTERNAL, "unknown directive, or no type");
    for (wgnn_token t = wgnn_token_after(directive); t.at < type.at; t = wgnn_token_after(wgnn_token_after(t))) {
        char name[WGNN_SHADER_NAME] = {0};
        if (t.kind != WGNN_TOKEN_WORD || t.length >= sizeof name) return wgnn_fail(err, WGNN_INTERNAL, "bad name");
        memcpy(name, t.at, t.length);
        if (wgnn_token_is(directive, "param")) {
            WGNN_TRY(declare_param(d, name, type, err));
        } else if (wgnn_token_is(directive, "shared")) {
            WGNN_TRY(declare_shared(d, name, type, err));
        } else if (wgnn_token_is(directive, "input") || wgnn_token_is(directive, "output")) {
            WGNN_TRY(declare_buffer(d, name, type, *directive.at == 'o', err));
        } else {
            return wgnn_fail(err, WGNN_INTERNAL, "unknown directive");
        }
    }
    return WGNN_OK;
}

void wgnn_declarations_finish(wgnn_declarations *d) {
    wgnn_shader *s = d->shader;
    wgnn_text_add(d->body, "struct Params {\n");
    for (const wgnn_shader_param *p = s->params.at; p < s->params.at + s->params.count; p++) {
        wgnn_text_format(d->body, "    %s: %s,\n", p->name, p->type);
        if (p->divisor) wgnn_text_format(d->body, "    %s_mul: u32, %s_shift: u32,\n", p->name, p->name);
        s->param_bytes += wgnn_param_words(p) * sizeof(uint32_t);
    }
    s->param_bytes = (size_t)wgnn_round_up((int64_t)s->param_bytes, 16);
    wgnn_text_add(d->body, "}\n@group(0) @binding(0) var<uniform> p: Params;\n");
    for (const wgnn_shader_param *p = s->params.at; p < s->params.at + s->params.count; p++)
        if (p->divisor)
            wgnn_text_format(d->body, "fn div_%s(n: u32) -> u32 { return (mul_hi(n, p.%s_mul) + n) >> p.%s_shift; }\n",
                             p->name, p->name, p->name);
}
