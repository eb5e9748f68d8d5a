// WGSL to GLSL, token by token. Every name gets the prefix w_, which keeps it clear of GLSL's reserved words, and
// prelude.glsl then defines the prefixed names of WGSL's types and built-in functions.
#include "gpu/shader/lexer.h"
#include "gpu/vulkan/spirv.h"
#include <stdio.h>
#include <string.h>

// WGSL's declarations may come in any order, while GLSL's come before their use. Each kind gathers by itself.
enum { TYPES, CONSTANTS, VARIABLES, PROTOTYPES, FUNCTIONS, SECTIONS };

typedef struct translator {
    wgnn_token token;
    wgnn_text sections[SECTIONS], *out;
    int line; // That the output has reached.
    const char *prelude;
    bool push;
    const char *fault;
    wgnn_token fault_at;
} translator;

static void fail(translator *t, const char *fault) {
    if (!t->fault) {
        t->fault = fault;
        t->fault_at = t->token;
    }
    t->token = wgnn_token_first(""); // Ends every loop.
}

static wgnn_token next(translator *t) {
    const wgnn_token taken = t->token;
    t->token = wgnn_token_after(taken);
    return taken;
}

static bool at(const translator *t, const char *text) { return wgnn_token_is(t->token, text); }

static bool take(translator *t, const char *text) {
    if (!at(t, text)) return false;
    next(t);
    return true;
}

static void expect(translator *t, const char *text, const char *fault) {
    if (!take(t, text)) fail(t, fault);
}

static void emit(translator *t, const char *text) { wgnn_text_add(t->out, text); }

static void emit_name(translator *t, wgnn_token name) { wgnn_text_format(t->out, "w_%.*s", (int)name.length, name.at); }

// A member that looks like a swizzle keeps its name, since it cannot be told from one.
static void emit_member(translator *t, wgnn_token name) {
    const bool swizzle = name.length <= 4 && strspn(name.at, "xyzw") >= name.length;
    wgnn_text_format(t->out, "%s%.*s", swizzle ? "" : "w_", (int)name.length, name.at);
}

static void start_item(translator *t, int section) {
    t->out = &t->sections[section];
    t->line = t->token.line;
    wgnn_text_format(t->out, "\n#line %d\n", t->line);
}

static bool takes_a_type(wgnn_token word) {
    return (word.length == 4 && strncmp(word.at, "vec", 3) == 0) || wgnn_token_is(word, "bitcast") ||
           wgnn_token_is(word, "atomic") || wgnn_token_is(word, "array");
}

// vec4<bool> becomes w_vec4_bool, and array<array<T, 2>, 3> becomes T[3][2].
static void type(translator *t) {
    wgnn_token sizes[4];
    int arrays = 0;
    while (arrays < 4 && take(t, "array")) {
        expect(t, "<", "an array needs its type");
        arrays++;
    }
    if (t->token.kind != WGNN_TOKEN_WORD) fail(t, "a type is missing");
    const wgnn_token name = next(t);
    emit_name(t, name);
    if (takes_a_type(name) && take(t, "<")) {
        const wgnn_token element = next(t);
        wgnn_text_format(t->out, "_%.*s", (int)element.length, element.at);
        expect(t, ">", "an element type has to be one word, such as vec4f");
    }
    for (int i = 0; i < arrays; i++) {
        sizes[i] = take(t, ",") ? next(t) : wgnn_token_first("");
        expect(t, ">", "an array's size has to be one number or name");
    }
    while (arrays-- > 0)
        wgnn_text_format(t->out, "[%s%.*s]", sizes[arrays].kind == WGNN_TOKEN_WORD ? "w_" : "",
                         (int)sizes[arrays].length, sizes[arrays].at);
}

static void typed_name(translator *t, void (*emit_it)(translator *, wgnn_token)) {
    const wgnn_token name = next(t);
    expect(t, ":", "every declaration has to state its type");
    type(t);
    emit(t, " ");
    emit_it(t, name);
}

static void number(translator *t) {
    const wgnn_token n = next(t);
    const char suffix = n.at[n.length - 1];
    wgnn_text_append(t->out, n.at, n.length - (suffix == 'i'));
    if (suffix == 'h') emit(t, "f");
}

static void word(translator *t) {
    static const char *const keywords[] = {"if",    "else",     "for",  "while", "return",
                                           "break", "continue", "true", "false"};
    for (size_t i = 0; i < WGNN_COUNT(keywords); i++) {
        if (!take(t, keywords[i])) continue;
        emit(t, keywords[i]);
        return;
    }
    if (at(t, "switch") || at(t, "loop") || at(t, "ptr")) {
        fail(t, "switch, loop and pointers are outside the subset");
    } else if (at(t, "let") || at(t, "var") || at(t, "const")) {
        if (*next(t).at == 'c') emit(t, "const ");
        const bool fragment = strncmp(wgnn_token_after(t->token).at, ": fragment", 10) == 0;
        typed_name(t, emit_name);
        // wgpu does not zero a variable again on a loop's later iterations.
        if (!at(t, "=") && !fragment) fail(t, "every variable needs an initial value");
    } else if (takes_a_type(t->token)) {
        type(t);
    } else {
        emit_name(t, next(t));
    }
}

// Translates up to and including the `last` that lies outside all braces.
static void code(translator *t, char last) {
    for (int depth = 0; t->token.kind;) {
        const wgnn_token token = t->token;
        for (; t->line < token.line; t->line++) emit(t, "\n");
        if (token.at[-1] == ' ') emit(t, " ");
        if (token.kind == WGNN_TOKEN_WORD) {
            word(t);
        } else if (token.kind == WGNN_TOKEN_NUMBER) {
            number(t);
        } else {
            next(t);
            const bool address = *token.at == '&' && token.at[-1] == '('; // Of an atomic.
            if (!address) wgnn_text_append(t->out, token.at, 1);
            if (*token.at == '.') emit_member(t, next(t));
            depth += (*token.at == '{') - (*token.at == '}');
            if (*token.at == last && depth == 0) return;
        }
    }
    fail(t, "the text ends too soon");
}

typedef struct attributes {
    wgnn_token binding, workgroup_size, builtin; // The argument of each.
} attributes;

static attributes read_attributes(translator *t) {
    attributes a = {0};
    while (take(t, "@")) {
        const wgnn_token name = next(t);
        if (!take(t, "(")) continue;
        if (wgnn_token_is(name, "binding")) a.binding = t->token;
        if (wgnn_token_is(name, "workgroup_size")) a.workgroup_size = t->token;
        if (wgnn_token_is(name, "builtin")) a.builtin = t->token;
        next(t);
        expect(t, ")", "an attribute takes one argument");
    }
    return a;
}

static void structure(translator *t) {
    start_item(t, TYPES);
    emit(t, "struct ");
    emit_name(t, next(t));
    emit(t, " { ");
    expect(t, "{", "a brace is missing");
    while (t->token.kind && !take(t, "}")) {
        typed_name(t, emit_member);
        emit(t, "; ");
        take(t, ",");
    }
    emit(t, "};");
}

static void global(translator *t, wgnn_token binding) {
    start_item(t, VARIABLES);
    expect(t, "<", "a global needs an address space");
    const wgnn_token space = next(t);
    const bool writable = take(t, ",") && wgnn_token_is(next(t), "read_write");
    expect(t, ">", "a bracket is missing");
    const int digits = (int)binding.length;
    if (wgnn_token_is(space, "storage")) {
        wgnn_text_format(t->out, "layout(binding = %.*s, std430) restrict %sbuffer Buffer%.*s { ", digits, binding.at,
                         writable ? "" : "readonly ", digits, binding.at);
    } else if (wgnn_token_is(space, "uniform")) {
        emit(t, t->push ? "layout(push_constant) uniform Uniform { " : "layout(binding = 0) uniform Uniform { ");
    } else if (wgnn_token_is(space, "workgroup")) {
        emit(t, "shared ");
    }
    typed_name(t, emit_name);
    code(t, ';');
    if (binding.kind) emit(t, " };");
}

// The result's type comes last in WGSL and first in GLSL. Built-in parameters are gathered as arguments for main.
static void signature(translator *t, wgnn_text *arguments) {
    const wgnn_token name = next(t), open = t->token;
    while (t->token.kind && !at(t, "{") && !at(t, "-")) next(t);
    if (take(t, "-") && take(t, ">")) {
        type(t);
    } else {
        emit(t, "void");
    }
    const wgnn_token body = t->token;
    if (t->fault) return;
    emit(t, " ");
    emit_name(t, name);
    emit(t, "(");
    t->token = wgnn_token_after(open);
    for (const char *comma = ""; t->token.kind && !take(t, ")"); comma = ", ") {
        const wgnn_token builtin = read_attributes(t).builtin;
        if (arguments && builtin.kind) wgnn_text_format(arguments, "%sw_%.*s", comma, (int)builtin.length, builtin.at);
        emit(t, comma);
        typed_name(t, emit_name);
        take(t, ",");
    }
    emit(t, ")");
    if (!t->fault) t->token = body;
}

static bool prelude_defines(const translator *t, wgnn_token name) {
    char macro[80];
    const int length = snprintf(macro, sizeof macro, "#define w_%.*s", (int)name.length, name.at);
    for (const char *found = strstr(t->prelude, macro); found; found = strstr(found + 1, macro))
        if (found[length] == ' ' || found[length] == '(') return true;
    return false;
}

static void function(translator *t, wgnn_token workgroup_size) {
    const wgnn_token name = t->token;
    if (prelude_defines(t, name)) {
        for (int depth = 0; t->token.kind && !(at(t, "}") && --depth == 0); next(t)) depth += at(t, "{");
        next(t);
        return;
    }
    wgnn_text arguments = {0};
    start_item(t, PROTOTYPES);
    signature(t, &arguments);
    emit(t, ";");
    if (workgroup_size.kind && !t->fault)
        wgnn_text_format(t->out, "\nlayout(local_size_x = %.*s) in;\nvoid main() { w_%.*s(%s); }",
                         (int)workgroup_size.length, workgroup_size.at, (int)name.length, name.at,
                         arguments.data ? arguments.data : "");
    t->out->failed |= arguments.failed;
    wgnn_text_free(&arguments);
    if (t->fault) return;
    t->token = name;
    start_item(t, FUNCTIONS);
    signature(t, NULL);
    code(t, '}');
}

static void item(translator *t) {
    const attributes a = read_attributes(t);
    if (take(t, "enable")) {
        next(t);
        expect(t, ";", "a semicolon is missing");
    } else if (take(t, "struct")) {
        structure(t);
    } else if (take(t, "var")) {
        global(t, a.binding);
    } else if (take(t, "fn")) {
        function(t, a.workgroup_size);
    } else if (take(t, "const")) {
        start_item(t, CONSTANTS);
        emit(t, "const ");
        typed_name(t, emit_name);
        code(t, ';');
    } else {
        fail(t, "expected a declaration");
    }
}

wgnn_status wgnn_translate(const wgnn_shader *shader, bool push, wgnn_text *glsl, wgnn_error *err) {
    translator t = {.token = wgnn_token_first(shader->source.data),
                    .prelude = wgnn_source_find("gpu/vulkan/prelude", ".glsl"),
                    .push = push};
    while (t.token.kind) item(&t);
    wgnn_text_format(glsl, "#version 450\n#define USES_F16 %d\n#define USES_SUBGROUPS %d\n#define USES_MATRICES %d\n",
                     shader->uses_f16, shader->uses_subgroups, shader->uses_matrices);
    wgnn_text_format(glsl, "#define USES_INT8 %d\n%s", shader->uses_int8, t.prelude);
    for (int i = 0; i < SECTIONS; i++) {
        wgnn_text_append(glsl, t.sections[i].data, t.sections[i].length);
        glsl->failed |= t.sections[i].failed;
        wgnn_text_free(&t.sections[i]);
    }
    wgnn_text_add(glsl, "\n");
    if (t.fault)
        return wgnn_fail(err, WGNN_INTERNAL, "shader %s, line %d, before '%.*s': %s", shader->name, t.fault_at.line,
                         (int)strcspn(t.fault_at.at, "\n"), t.fault_at.at, t.fault);
    return glsl->failed ? wgnn_fail_memory(err) : WGNN_OK;
}
