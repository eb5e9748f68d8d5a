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

// Some lists begin each line with its number, as in "285,Egyptian cat".
static char *without_number(char *line, size_t index) {
    const bool quoted = *line == '"';
    char *end = line + quoted;
    if (!isdigit((unsigned char)*end) || strtoull(end, &end, 10) != index) return line;
    if (quoted && *end++ != '"') return line;
    const bool label_follows = *end && strchr(",:;\t", *end) && end[1];
    return label_follows ? trimmed(end + 1) : line;
}

wgnn_status labels_read(const char *path, labels *out, wgnn_error *err) {
    *out = (labels){.path = path};
    TRY(text_read(path, &out->text, err));
    char *rest = out->text, *line;
    size_t lines = 1;
    for (const char *at = rest; *at; at++) lines += *at == '\n';
    if (!(out->name = calloc(lines, sizeof *out->name))) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    for (size_t i = 0; (line = text_next_line(&rest)); i++) {
        out->name[i] = unquoted(without_number(trimmed(line), i));
        if (*out->name[i]) out->count = i + 1; // Blank lines count, except at the end.
    }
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
