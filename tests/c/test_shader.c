// The template language's expressions, and the translation of WGSL for Vulkan. These need no device.
#include "gpu/shader/evaluate.h"
#include "gpu/shader/prune.h"
#include "gpu/vulkan/spirv.h"
#include "support/harness.h"
#include <string.h>

static wgnn_status evaluate(const char *expression, int64_t *number) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "none");
    wgnn_launch_define(&l, "N", 12);
    wgnn_launch_define_text(&l, "TYPE", "f16");
    wgnn_token token = wgnn_token_first(expression);
    wgnn_template_value value;
    WGNN_TRY(wgnn_template_evaluate(&(wgnn_template_scope){.launch = &l}, &token, &value, &test_error));
    assert_int_equal(token.kind, WGNN_TOKEN_END);
    *number = value.number;
    return WGNN_OK;
}

static void expressions_follow_c(void **state) {
    (void)state;
    const struct {
        const char *text;
        int64_t value;
    } cases[] = {
        {"2 + 3 * N - 10 / 4", 36},
        {"N - 4 - 3", 5},
        {"N / 3 % 3 * -(1 + 1)", -2},
        {"N >= 12 && N < 13 && !(N != 12) && N <= 12", 1},
        {"TYPE == \"f16\" ? max(N, 20) : TYPE == \"f32\" ? 1 : 2", 20},
        {"TYPE == \"f1\" || \"\"", 0},
        {"ceil_div(N, 5) + min(N, 5)", 8},
        {"(N || UNKNOWN) + (0 && 1 / 0) + (N ? 5 : UNKNOWN)", 6},
    };
    int64_t value = 0;
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        ASSERT_OK(evaluate(cases[i].text, &value));
        assert_int_equal(value, cases[i].value);
    }
    ASSERT_FAILS(evaluate("N + UNKNOWN", &value), WGNN_INTERNAL, "unknown name at 'UNKNOWN'");
    ASSERT_FAILS(evaluate("N / (N - 12)", &value), WGNN_INTERNAL, "division by zero");
    ASSERT_FAILS(evaluate("(N + 1", &value), WGNN_INTERNAL, "bracket");
}

static void functions_that_are_not_called_are_dropped(void **state) {
    (void)state;
    wgnn_shader shader = {0};
    ASSERT_OK(wgnn_shader_prune("fn inner() { if (true) { } }\nfn half() -> f16 { return 1.0h; }\n"
                                "fn main() { outer(); } // half()\nfn outer() { inner(); }\n",
                                &shader, &test_error));
    assert_string_equal(shader.source.data,
                        "fn inner() { if (true) { } }\nfn main() { outer(); } // half()\nfn outer() { inner(); }\n");
    assert_false(shader.uses_f16);
    wgnn_shader_free(&shader);
}

#if WGNN_VULKAN
// The body is line 5. `flat`, `sample` and `input` are words that GLSL reserves.
static wgnn_status compile(const char *body) {
    wgnn_shader shader = {.name = "sample"};
    wgnn_text spirv = {0};
    wgnn_text_format(&shader.source,
                     "@group(0) @binding(1) var<storage, read_write> out: array<vec4i>;\n"
                     "@compute @workgroup_size(1)\nfn main(@builtin(local_invocation_index) thread: u32) {\n"
                     "let sample: Pair = flat(out[0]);\n%s\n}\n"
                     "fn flat(input: vec4i) -> Pair { return Pair(input, array<i32, 2>(1i, TWO)); }\n"
                     "struct Pair { x: vec4i, input: array<i32, 2> }\nconst TWO: i32 = 2i;\n",
                     body);
    const wgnn_status st = wgnn_spirv_compile(&shader, true, &(wgnn_float_controls){0}, &spirv, &test_error);
    if (!st) assert_memory_equal(spirv.data, &(uint32_t){0x07230203}, 4);
    wgnn_text_free(&spirv);
    wgnn_shader_free(&shader);
    return st;
}

static void only_the_subset_is_translated(void **state) {
    (void)state;
    ASSERT_OK(compile("out[1] = select(sample.x.wzyx, vec4i(sample.input[1]), any(lt_i(out[1], out[2])));"));
    ASSERT_FAILS(compile("let v = 1i;"), WGNN_INTERNAL, "line 5");
    ASSERT_FAILS(compile("var v: i32;"), WGNN_INTERNAL, "initial value");
    ASSERT_FAILS(compile("loop { }"), WGNN_INTERNAL, "outside the subset");
    ASSERT_FAILS(compile("out[1] = out[2] % 3i;"), WGNN_INTERNAL, "signed remainder");
    ASSERT_FAILS(compile("out[1] = select(out[2], out[3], out[4] == out[5]);"), WGNN_INTERNAL, "on vectors");
    ASSERT_FAILS(compile("out[1] = missing;"), WGNN_INTERNAL, "at 'out[1] = missing;'");
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_follow_c),
        cmocka_unit_test(functions_that_are_not_called_are_dropped),
#if WGNN_VULKAN
        cmocka_unit_test(only_the_subset_is_translated),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
