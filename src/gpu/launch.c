#include "gpu/launch.h"
#include <stdio.h>
#include <string.h>

void wgnn_launch_begin(wgnn_launch *l, const char *shader) {
    l->shader = shader;
    l->flops = l->bytes = l->iterations = 0;
    l->one_way = l->overflowed = false;
    l->value_count = l->text_used = 0;
    const char *slash = strrchr(shader, '/');
    wgnn_launch_label(l, "%s", slash ? slash + 1 : shader);
}

void wgnn_launch_label(wgnn_launch *l, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(l->label, sizeof l->label, format, args);
    va_end(args);
}

const char *wgnn_launch_text(wgnn_launch *l, const char *format, ...) {
    char *text = l->text + l->text_used;
    const size_t room = sizeof l->text - l->text_used;
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(text, room, format, args);
    va_end(args);
    if (length < 0 || (size_t)length >= room) {
        l->overflowed = true;
        return "";
    }
    l->text_used += (size_t)length + 1;
    return text;
}

const wgnn_launch_value *wgnn_launch_find(const wgnn_launch *l, int kind, const char *name) {
    for (const wgnn_launch_value *v = l->values; v < l->values + l->value_count; v++)
        if ((int)v->kind == kind && v->name[0] == name[0] && strcmp(v->name, name) == 0) return v;
    return NULL;
}

static const char *keep_text(wgnn_launch *l, const char *text) {
    const bool kept = (uintptr_t)text - (uintptr_t)l->text < sizeof l->text;
    return kept ? text : wgnn_launch_text(l, "%s", text);
}

static void set(wgnn_launch *l, wgnn_launch_value value) {
    const wgnn_launch_value *old = wgnn_launch_find(l, (int)value.kind, value.name);
    if (!old && l->value_count == WGNN_LAUNCH_VALUES) {
        l->overflowed = true;
        return;
    }
    value.name = old ? old->name : keep_text(l, value.name);
    l->values[old ? (size_t)(old - l->values) : l->value_count++] = value;
}

void wgnn_launch_define(wgnn_launch *l, const char *name, int64_t value) {
    set(l, (wgnn_launch_value){.name = name, .kind = WGNN_VALUE_DEFINE, .number = value});
}

void wgnn_launch_define_text(wgnn_launch *l, const char *name, const char *value) {
    set(l, (wgnn_launch_value){.name = name, .kind = WGNN_VALUE_DEFINE, .text = keep_text(l, value)});
}

void wgnn_launch_param(wgnn_launch *l, const char *name, int64_t value) {
    set(l, (wgnn_launch_value){.name = name, .kind = WGNN_VALUE_PARAM, .number = value});
}

void wgnn_launch_param_float(wgnn_launch *l, const char *name, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    wgnn_launch_param(l, name, bits);
}

void wgnn_launch_buffer(wgnn_launch *l, const char *name, wgnn_buffer *buffer, uint64_t offset, uint64_t bytes) {
    set(l, (wgnn_launch_value){
               .name = name, .kind = WGNN_VALUE_BUFFER, .number = (int64_t)offset, .bytes = bytes, .buffer = buffer});
}

void wgnn_launch_whole(wgnn_launch *l, const char *name, wgnn_buffer *buffer) {
    wgnn_launch_buffer(l, name, buffer, 0, wgnn_buffer_size(buffer));
}
