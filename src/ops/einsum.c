// Einsum, as a chain of reductions and matmuls. Each operand first loses its repeated labels, to a diagonal, and the
// labels that nothing else needs, to a sum. The operands are then contracted from the left: a pair's labels are sorted
// into batch, rows, terms and columns, which makes it one batched matmul.
#include "ops/op.h"

// Einsum labels the axes: letters first, in the order of their codes, then the axes of an ellipsis from the last.
enum { LETTERS = 52, LABELS = LETTERS + WGNN_MAX_RANK };

typedef struct labelled {
    wgnn_lazy *tensor;
    int count, label[LABELS];
    uint64_t set;
} labelled;

static void add_label(labelled *x, int label) {
    x->label[x->count++] = label;
    x->set |= UINT64_C(1) << label;
}

// Reads one term. An ellipsis stands for the axes that the letters leave of `rank`, or with a rank of -1 for `spread`.
static labelled parse_term(wgnn_call *c, const char *text, size_t length, int rank, int spread) {
    int letters = 0, dots = 0;
    for (size_t i = 0; i < length && i < INT16_MAX; i++) letters += text[i] != ' ' && text[i] != '.';
    labelled x = {0};
    bool good = letters <= (rank < 0 ? WGNN_MAX_RANK : rank) && length < INT16_MAX;
    for (size_t i = 0; good && i < length; i++) {
        const char letter = text[i];
        if (letter >= 'A' && letter <= 'Z') {
            add_label(&x, letter - 'A');
        } else if (letter >= 'a' && letter <= 'z') {
            add_label(&x, letter - 'a' + LETTERS / 2);
        } else if (letter == '.' && !dots++) {
            for (int axis = rank < 0 ? spread : rank - letters; axis-- > 0;) add_label(&x, LETTERS + axis);
        } else {
            good = letter == ' ' || letter == '.';
        }
    }
    if (!good || (dots && dots != 3) || (rank >= 0 && x.count != rank))
        wgnn_call_invalid(c, "the term '%.*s' of its equation does not fit", (int)wgnn_min((int64_t)length, 100), text);
    return x;
}

static int axis_of(const labelled *x, int label) {
    int axis = 0;
    while (axis < x->count && x->label[axis] != label) axis++;
    return axis;
}

static void drop_axis(labelled *x, int axis) {
    memmove(x->label + axis, x->label + axis + 1, (size_t)(--x->count - axis) * sizeof *x->label);
}

// Takes the diagonal where a label repeats, and sums over the labels that are not needed.
static void simplify(wgnn_call *c, labelled *x, uint64_t needed) {
    for (int axis = x->count - 1; axis >= 0 && !c->trace->status; axis--) {
        const int first = axis_of(x, x->label[axis]);
        const int64_t size = x->tensor->shape.dim[axis];
        if (first < axis) {
            if (x->tensor->shape.dim[first] != size) wgnn_call_invalid(c, "a repeated label has two sizes");
            x->tensor = wgnn_lazy_merge(wgnn_lazy_move_axis(x->tensor, axis, first + 1), first, 2);
            x->tensor = wgnn_lazy_slice(x->tensor, first, 0, size, size + 1);
            drop_axis(x, axis);
        } else if (!(needed >> x->label[axis] & 1)) {
            x->tensor = wgnn_lazy_squeeze(wgnn_lazy_reduce(x->tensor, WGNN_REDUCE_SUM, 1U << axis), axis);
            drop_axis(x, axis);
        }
    }
    x->set &= needed;
}

// Appends to `order` those of the labels of x that are in the set, and gives their sizes.
static wgnn_shape select_labels(labelled *order, const labelled *x, uint64_t set) {
    wgnn_shape sizes = {0};
    for (int i = 0; i < x->count; i++) {
        if (!(set >> x->label[i] & 1)) continue;
        add_label(order, x->label[i]);
        sizes.dim[sizes.rank++] = x->tensor->shape.dim[i];
    }
    return sizes;
}

static wgnn_lazy *arranged(const labelled *x, const labelled *order) {
    int axes[WGNN_MAX_RANK] = {0};
    for (int i = 0; i < x->count; i++) axes[i] = axis_of(x, order->label[i]);
    return x->tensor->trace->status ? x->tensor : wgnn_lazy_permute(x->tensor, axes);
}

// A summed axis of size 1 broadcasts.
static void stretch(labelled *x, const labelled *other, uint64_t summed) {
    wgnn_shape shape = x->tensor->shape;
    for (int i = 0; i < x->count; i++) {
        if (!(summed >> x->label[i] & 1)) continue;
        const int64_t size = other->tensor->shape.dim[axis_of(other, x->label[i])];
        if (size != 1) shape.dim[i] = size;
    }
    x->tensor = wgnn_lazy_expand(x->tensor, &shape);
}

static labelled contract(labelled a, labelled b, uint64_t needed) {
    const uint64_t batch = a.set & b.set & needed, summed = a.set & b.set & ~needed;
    stretch(&a, &b, summed);
    stretch(&b, &a, summed);
    labelled result = {0};
    const int outer = select_labels(&result, &a, batch).rank;
    labelled left = result, right = result;
    const wgnn_shape rows = select_labels(&result, &a, ~b.set), columns = select_labels(&result, &b, ~a.set);
    select_labels(&left, &a, ~b.set);
    select_labels(&left, &a, summed);
    const int inner = select_labels(&right, &a, summed).rank;
    select_labels(&right, &b, ~a.set);
    wgnn_lazy *x = wgnn_lazy_merge(wgnn_lazy_merge(arranged(&a, &left), outer + rows.rank, inner), outer, rows.rank);
    wgnn_lazy *y = wgnn_lazy_merge(wgnn_lazy_merge(arranged(&b, &right), outer + inner, columns.rank), outer, inner);
    y = inner ? wgnn_lazy_matmul(x, y) : wgnn_lazy_mul(x, y);
    result.tensor = wgnn_lazy_regroup(wgnn_lazy_regroup(y, outer + 1, 1, &columns), outer, 1, &rows);
    return result;
}

// Without an arrow, the output has the ellipsis and then the letters that appear once.
static labelled output_labels(wgnn_call *c, const char *arrow, const labelled *terms) {
    int seen[LABELS] = {0}, spread = 0;
    for (size_t t = 0; t < c->node->in_count; t++)
        for (int i = 0; i < terms[t].count; i++) seen[terms[t].label[i]]++;
    while (spread < WGNN_MAX_RANK && seen[LETTERS + spread]) spread++;
    labelled out =
        arrow ? parse_term(c, arrow + 2, strlen(arrow + 2), -1, spread) : parse_term(c, "...", 3, -1, spread);
    for (int label = 0; !arrow && label < LETTERS; label++)
        if (seen[label] == 1) add_label(&out, label);
    for (int i = 0; i < out.count; i++)
        if (!seen[out.label[i]] || axis_of(&out, out.label[i]) != i)
            wgnn_call_invalid(c, "its output has a stray label");
    return out;
}

static wgnn_lazy *einsum(wgnn_call *c) {
    enum { MOST_TERMS = 16 };
    const wgnn_attribute *equation = wgnn_call_attribute(c, "equation", WGNN_ATTRIBUTE_STRINGS);
    const size_t count = c->node->in_count;
    if (!equation || count > MOST_TERMS)
        return wgnn_call_invalid(c, "it needs an equation of at most %d terms", MOST_TERMS);
    const char *text = equation->strings[0], *arrow = strstr(text, "->");
    labelled terms[MOST_TERMS] = {0};
    for (size_t t = 0; t < count; t++) {
        const size_t length = strcspn(text, ",-");
        if ((text[length] == ',') != (t + 1 < count))
            return wgnn_call_invalid(c, "its equation needs %zu terms", count);
        terms[t] = parse_term(c, text, length, c->in[t]->shape.rank, 0);
        terms[t].tensor = c->in[t];
        text += length + (t + 1 < count);
    }
    const labelled out = output_labels(c, arrow, terms);
    labelled y = {.tensor = c->in[0]};
    for (size_t t = 0; t < count && !c->trace->status; t++) {
        uint64_t later = out.set;
        for (size_t u = t + 1; u < count; u++) later |= terms[u].set;
        simplify(c, &terms[t], later | y.set);
        WGNN_CALL_CHECK(c);
        y = t ? contract(y, terms[t], later) : terms[t];
    }
    WGNN_CALL_CHECK(c);
    return arranged(&y, &out);
}

const wgnn_op wgnn_ops_einsum[] = {
    {"Einsum", 1, WGNN_ANY_COUNT, "equation", einsum},
    {0},
};
