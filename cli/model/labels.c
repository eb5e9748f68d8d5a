#include "model/labels.h"
#include "array.h"
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static char *trimmed(char *line) {
    line += strspn(line, " \t");
    for (char *end = line + strlen(line); end > line && strchr(" \t", end[-1]);) *--end = '\0';
    return line;
}

// In place. A spreadsheet puts quotes around a cell, and doubles those inside it.
static char *unquoted(char *cell) {
    const size_t length = strlen(cell);
    if (length < 2 || cell[0] != '"' || cell[length - 1] != '"') return cell;
    char *to = cell;
    for (const char *at = cell + 1; at < cell + length - 1; at++) {
        *to++ = *at;
        if (at[0] == '"' && at[1] == '"') at++;
    }
    *to = '\0';
    return cell;
}

#define SEPARATORS ",:;\t"

// Some lists begin each line with its number, as in "285,Egyptian cat". Returns what follows that, or NULL.
static char *after_number(char *line, double *number) {
    const bool quoted = *line == '"';
    char *end = line + quoted;
    if (!isdigit((unsigned char)*end)) return NULL;
    *number = strtod(end, &end);
    if (quoted && *end++ != '"') return NULL;
    return *end && strchr(SEPARATORS, *end) ? end + 1 : NULL;
}

// A spreadsheet pads a row with separators.
static char *cell_of(char *text) {
    for (char *end = text + strlen(text); end > text && strchr(",;\t ", end[-1]);) *--end = '\0';
    return unquoted(trimmed(text));
}

// A table numbers its rows from 0, in any order, and may have a heading and empty rows. False for any other list.
static bool read_as_table(char **lines, size_t count, labels *out) {
    size_t heading = 0, rows = 0;
    for (size_t i = 0; i < count; i++) {
        double number;
        char *label = after_number(lines[i], &number);
        if (!label && !lines[i][strspn(lines[i], SEPARATORS " ")]) continue;
        if (!label && rows) return false;
        if (!label) {
            heading++;
            continue;
        }
        if (number >= (double)count || number != floor(number) || out->name[(size_t)number]) return false;
        out->name[(size_t)number] = label;
        rows++;
    }
    if (rows <= heading) return false;
    for (size_t i = 0; i < rows; i++)
        if (!out->name[i]) return false;
    for (out->count = 0; out->count < rows; out->count++) out->name[out->count] = cell_of(out->name[out->count]);
    return true;
}

// Blank lines count, except at the end.
static void read_as_list(char **lines, size_t count, labels *out) {
    for (size_t i = 0; i < count; i++) {
        double number;
        char *label = after_number(lines[i], &number);
        out->name[i] = unquoted(label && number == (double)i ? trimmed(label) : lines[i]);
        if (*out->name[i]) out->count = i + 1;
    }
}

wgnn_status labels_read(const char *path, labels *out, wgnn_error *err) {
    *out = (labels){.path = path};
    TRY(text_read(path, &out->text, err));
    size_t most = 1, count = 0;
    for (const char *at = out->text; *at; at++) most += *at == '\n';
    if (!(out->name = calloc(most, 2 * sizeof *out->name))) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    char **lines = out->name + most, *rest = out->text;
    for (char *line; (line = text_next_line(&rest));) lines[count++] = trimmed(line);
    if (!read_as_table(lines, count, out)) read_as_list(lines, count, out);
    return out->count ? WGNN_OK : FAIL(err, WGNN_INVALID, "'%s' holds no labels", path);
}

void labels_free(labels *list) {
    free(list->text);
    free(list->name);
}

// The last size that is not 1, as classifiers end in Nx1000 or Nx1000x1x1.
static size_t class_count(const wgnn_array *scores) {
    uint32_t rank = scores->rank;
    while (rank && scores->dim[rank - 1] == 1) rank--;
    return rank ? (size_t)scores->dim[rank - 1] : 1;
}

typedef struct score {
    double value;
    size_t index;
} score;

static int best_first(const void *first, const void *second) {
    const score *a = first, *b = second;
    if (a->value != b->value) return a->value < b->value ? 1 : -1;
    return a->index < b->index ? -1 : 1;
}

// Scores that all lie in [0, 1] are probabilities already. Others are logits, and go through a softmax.
static void print_row(const labels *list, score *scores, size_t top) {
    qsort(scores, list->count, sizeof *scores, best_first);
    const bool logits = scores[0].value > 1.001 || scores[list->count - 1].value < 0;
    double total = 0;
    for (size_t i = 0; i < list->count; i++) total += exp(scores[i].value - scores[0].value);
    for (size_t i = 0; i < top && i < list->count; i++) {
        const double probability = logits ? exp(scores[i].value - scores[0].value) / total : scores[i].value;
        print_line(stdout, "%5.1f%%  %4zu  %s", 100 * probability, scores[i].index, list->name[scores[i].index]);
    }
}

wgnn_status labels_print_top(const labels *list, const wgnn_arrays *outputs, size_t top, wgnn_error *err) {
    const wgnn_array *output, *first = wgnn_arrays_get(outputs, 0);
    for (size_t i = 0; (output = wgnn_arrays_get(outputs, i)) && class_count(output) != list->count;) i++;
    if (!output)
        return FAIL(err, WGNN_INVALID, "'%s' has %zu labels, but the model's output has %zu classes", list->path,
                    list->count, first ? class_count(first) : 0);
    score *scores = calloc(list->count, sizeof *scores);
    if (!scores) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    const size_t rows = array_count(output) / list->count;
    bool ranked = true;
    for (size_t row = 0; row < rows && ranked; row++) {
        for (size_t i = 0; i < list->count; i++) {
            scores[i] = (score){array_value(output, row * list->count + i), i};
            ranked = ranked && scores[i].value < INFINITY;
        }
        if (rows > 1) print_line(stdout, "item %zu:", row);
        if (ranked) print_row(list, scores, top);
    }
    free(scores);
    return ranked ? WGNN_OK
                  : FAIL(err, WGNN_INVALID, "output '%s' holds NaN or infinity, so no class is best", output->name);
}
