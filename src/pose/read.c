// Reading the lines of a g2o or TORO file.
#include "base/decimal.h"
#include "pose/information.h"
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IDS = 4, MOST_NUMBERS = 7 + 21, MOST_LINES = 1 << 27, QUOTED = 40 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\v\f"
#define ENDS "#\r\n"

typedef struct field {
    const char *text;
    size_t length; // 0 at the end of the line, or where a comment begins.
} field;

static field next_field(const char **at) {
    const char *start = *at + strspn(*at, BLANKS);
    *at = start + strcspn(start, BLANKS ENDS);
    return (field){.text = start, .length = (size_t)(*at - start)};
}

static int quoted_length(field f) { return f.length < QUOTED ? (int)f.length : QUOTED; }

static wgnn_status read_id(field f, int64_t *id, wgnn_error *err) {
    char *end;
    errno = 0;
    *id = strtoll(f.text, &end, 10);
    if (end == f.text + f.length && !errno) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "'%.*s' is not an id, which is a whole number", quoted_length(f), f.text);
}

static const char *comma_hint(field f) {
    const bool separated = memchr(f.text, ',', f.length) || memchr(f.text, ';', f.length);
    return separated ? "; decimals take a point, and spaces separate the fields" : "";
}

static wgnn_status read_number(field f, double *value, wgnn_error *err) {
    if (wgnn_decimal_parse(f.text, f.length, value) && fabs(*value) <= FLT_MAX) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "'%.*s' is not a finite number%s", quoted_length(f), f.text, comma_hint(f));
}

static int value_count(const wgnn_pose_record *record) {
    const bool has_quaternion = record->value == WGNN_VALUE_POSE && record->dimension == 3;
    return wgnn_pose_measured_dof(record) + has_quaternion;
}

static wgnn_status read_pose(const wgnn_pose_record *record, const double *v, wgnn_se3 *out, wgnn_error *err) {
    const bool flat = record->dimension == 2;
    *out = WGNN_SE3_IDENTITY;
    out->position = (wgnn_vec3){{v[0], v[1], flat ? 0 : v[2]}};
    switch (record->value) {
    case WGNN_VALUE_POSITION: break;
    case WGNN_VALUE_EULER: out->rotation = wgnn_rotation_of_euler(v + 3); break;
    case WGNN_VALUE_BEARING_RANGE:
        if (v[1] <= 0) return wgnn_fail(err, WGNN_INVALID, "the range is not positive");
        out->rotation = wgnn_rotation_about_z(v[0]);
        out->position = wgnn_rotate(&out->rotation, (wgnn_vec3){{v[1], 0, 0}});
        break;
    case WGNN_VALUE_POSE:
        if (!flat && hypot(hypot(v[3], v[4]), hypot(v[5], v[6])) < DBL_MIN)
            return wgnn_fail(err, WGNN_INVALID, "the quaternion is zero");
        out->rotation = flat ? wgnn_rotation_about_z(v[2]) : wgnn_rotation_of_quaternion(v + 3);
        break;
    }
    return WGNN_OK;
}

typedef struct values {
    int64_t ids[MOST_IDS];
    double numbers[MOST_NUMBERS];
    const double *noise; // Among the numbers. NULL if there is none.
} values;

static wgnn_status read_values(const wgnn_pose_line *line, values *out, wgnn_error *err) {
    const wgnn_pose_record *record = line->record;
    const bool is_edge = record->role == WGNN_RECORD_EDGE, has_noise = is_edge || record->role == WGNN_RECORD_PRIOR;
    const size_t ids = 1 + is_edge + record->source_offset + record->target_offset;
    const size_t least = ids + (size_t)value_count(record);
    const size_t whole = least + (size_t)(has_noise ? wgnn_pose_noise_count(record) : 0);
    size_t count = 0;
    for (const char *at = line->values; next_field(&at).length;) count++;
    if (count != whole && !(count == least && record->noise_optional))
        return wgnn_fail(err, WGNN_INVALID, "%s takes %zu values, but there are %zu", record->tag, whole, count);
    const char *at = line->values;
    for (size_t i = 0; i < ids; i++) WGNN_TRY(read_id(next_field(&at), &out->ids[i], err));
    for (size_t i = ids; i < count; i++) WGNN_TRY(read_number(next_field(&at), &out->numbers[i - ids], err));
    out->noise = count > least ? out->numbers + value_count(record) : NULL;
    return WGNN_OK;
}

static wgnn_status add_edge(wgnn_pose_graph *g, const wgnn_pose_record *record, const values *v, const wgnn_se3 *pose,
                            wgnn_error *err) {
    wgnn_constraint e = {.shown = {.index = (uint32_t)g->edges.count, .line = g->lines.count},
                         .record = record,
                         .measured = *pose,
                         .range = record->value == WGNN_VALUE_BEARING_RANGE ? v->numbers[1] : 0};
    const int64_t *id = v->ids;
    if (record->role == WGNN_RECORD_EDGE) e.id[0] = *id++;
    e.id[1] = *id++;
    if (record->source_offset) e.offset_id[0] = *id++;
    if (record->target_offset) e.offset_id[1] = *id;
    WGNN_TRY(wgnn_pose_set_information(&e, v->noise, err));
    return WGNN_LIST_PUSH(g->edges, e) ? WGNN_OK : wgnn_fail_memory(err);
}

static wgnn_status read_geometry(wgnn_pose_graph *g, wgnn_pose_line *line, wgnn_error *err) {
    const wgnn_pose_record *record = line->record;
    values v = {0};
    wgnn_se3 pose;
    WGNN_TRY(read_values(line, &v, err));
    if (g->summary.dimension && (int)g->summary.dimension != record->dimension)
        return wgnn_fail(err, WGNN_INVALID, "%s follows records in %d dimensions", record->tag,
                         (int)g->summary.dimension);
    g->summary.dimension = (uint32_t)record->dimension;
    WGNN_TRY(read_pose(record, v.numbers, &pose, err));
    line->id = v.ids[0];
    if (record->role == WGNN_RECORD_VERTEX) {
        const wgnn_vertex node = {
            .shown = {.id = line->id, .is_landmark = record->landmark}, .pose = pose, .line = g->lines.count};
        return WGNN_LIST_PUSH(g->nodes, node) ? WGNN_OK : wgnn_fail_memory(err);
    }
    if (record->role == WGNN_RECORD_OFFSET) {
        const wgnn_sensor_offset offset = {.id = line->id, .pose = pose, .line = g->lines.count};
        return WGNN_LIST_PUSH(g->offsets, offset) ? WGNN_OK : wgnn_fail_memory(err);
    }
    return add_edge(g, record, &v, &pose, err);
}

static wgnn_status read_fixed(const char *at, wgnn_id_list *fixed, wgnn_error *err) {
    for (field f = next_field(&at); f.length; f = next_field(&at)) {
        int64_t id;
        WGNN_TRY(read_id(f, &id, err));
        if (!WGNN_LIST_PUSH(*fixed, id)) return wgnn_fail_memory(err);
    }
    return WGNN_OK;
}

// An unknown tag may be a constraint, or a misspelt one, so to pass over it would give a wrong answer.
static wgnn_status read_line(wgnn_pose_graph *g, wgnn_pose_line *line, wgnn_id_list *fixed, wgnn_error *err) {
    const field tag = next_field(&line->values);
    if (!tag.length) return WGNN_OK;
    line->record = wgnn_pose_record_named(tag.text, tag.length);
    if (!line->record)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "'%.*s' is not a g2o or TORO tag that wgnn reads%s", quoted_length(tag),
                         tag.text, *comma_hint(tag) ? comma_hint(tag) : "; a # before the line leaves it out");
    if (line->record->role == WGNN_RECORD_FIX) return read_fixed(line->values, fixed, err);
    if (line->record->role != WGNN_RECORD_DATA) return read_geometry(g, line, err);
    g->summary.skipped_lines++;
    return WGNN_OK;
}

static wgnn_status read_lines(wgnn_pose_graph *g, wgnn_id_list *fixed, wgnn_error *err) {
    const char *at = g->input.data, *end = at + g->input.length;
    if (!strncmp(at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK))) at += strlen(BYTE_ORDER_MARK);
    while (at < end) {
        const wgnn_pose_line line = {.text = at, .values = at, .length = strcspn(at, "\r\n")};
        if (!WGNN_LIST_PUSH(g->lines, line)) return wgnn_fail_memory(err);
        if (g->lines.count > MOST_LINES) return wgnn_fail(err, WGNN_UNSUPPORTED, "the limit is %d lines", MOST_LINES);
        at += line.length;
        if (at < end && !*at) return wgnn_fail(err, WGNN_INVALID, "this is not UTF-8 text: it has a zero byte");
        WGNN_TRY(read_line(g, &g->lines.at[g->lines.count - 1], fixed, err));
        at += *at == '\r';
        at += *at == '\n';
    }
    return WGNN_OK;
}

wgnn_status wgnn_pose_read(wgnn_pose_graph *g, wgnn_error *err) {
    wgnn_id_list fixed = {0};
    wgnn_status st = read_lines(g, &fixed, err);
    if (st) wgnn_error_prefix(err, "line %zu", g->lines.count);
    if (!st) st = wgnn_pose_connect(g, &fixed, err);
    wgnn_free(fixed.at);
    return st;
}
