// Compiling GLSL to SPIR-V with glslang, and what is then checked in the module and added to it.
#include "gpu/vulkan/spirv.h"
#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_WORDS = 5 };

// Quotes the line that the log's first message, "ERROR: 0:LINE: ...", is about.
static wgnn_status report(const wgnn_shader *shader, const char *log, wgnn_error *err) {
    const char *place = strstr(log, " 0:"), *line = shader->source.data;
    for (long n = place ? strtol(place + 3, NULL, 10) : 0; n > 1 && strchr(line, '\n'); n--)
        line = strchr(line, '\n') + 1;
    return wgnn_fail(err, WGNN_INTERNAL, "shader %s does not compile at '%.*s': %s", shader->name,
                     (int)strcspn(line, "\n"), line, log);
}

// Only what differs silently between WGSL and GLSL leaves these behind: % on signed integers, and == or != on vectors.
static wgnn_status refuse_ambiguity(const wgnn_shader *shader, const uint32_t *words, size_t count, wgnn_error *err) {
    enum { OP_S_MOD = 139, OP_ANY = 154, OP_ALL = 155 };
    for (size_t i = HEADER_WORDS; i < count; i += words[i] >> 16) {
        const uint32_t op = words[i] & 0xffffU;
        if (op == OP_S_MOD || op == OP_ANY || op == OP_ALL)
            return wgnn_fail(err, WGNN_INTERNAL, "shader %s uses %s, which is outside the subset", shader->name,
                             op == OP_S_MOD ? "a signed remainder" : "== or != on vectors");
    }
    return WGNN_OK;
}

static void append_words(wgnn_text *spirv, const uint32_t *words, size_t count) {
    wgnn_text_append(spirv, (const char *)words, count * sizeof *words);
}

// Copies a module, with the execution modes of SPV_KHR_float_controls added. GLSL cannot give a mode two widths.
static void append_module(wgnn_text *spirv, const uint32_t *words, size_t count, const wgnn_float_controls *controls) {
    enum { OP_EXTENSION = 10, OP_ENTRY_POINT = 15, OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17 };
    static const char extension[24] = "SPV_KHR_float_controls";
    const struct {
        uint32_t capability, mode, widths;
    } asked[] = {{4464, 4459, controls->keep_denormals},
                 {4466, 4461, controls->keep_nan_and_infinity},
                 {4467, 4462, controls->round_to_nearest}};
    size_t capabilities_end = HEADER_WORDS;
    while ((words[capabilities_end] & 0xffffU) == OP_CAPABILITY) capabilities_end += words[capabilities_end] >> 16;
    size_t entry = capabilities_end;
    while ((words[entry] & 0xffffU) != OP_ENTRY_POINT) entry += words[entry] >> 16;
    const size_t entry_end = entry + (words[entry] >> 16);
    const uint32_t function = words[entry + 2];

    append_words(spirv, words, capabilities_end);
    for (size_t i = 0; i < WGNN_COUNT(asked); i++)
        if (asked[i].widths) append_words(spirv, (uint32_t[]){2U << 16 | OP_CAPABILITY, asked[i].capability}, 2);
    if (controls->keep_denormals || controls->keep_nan_and_infinity || controls->round_to_nearest) {
        append_words(spirv, &(uint32_t){(1 + sizeof extension / 4) << 16 | OP_EXTENSION}, 1);
        wgnn_text_append(spirv, extension, sizeof extension);
    }
    append_words(spirv, words + capabilities_end, entry_end - capabilities_end);
    for (size_t i = 0; i < WGNN_COUNT(asked); i++)
        for (uint32_t width = 16; width <= 64; width *= 2)
            if (asked[i].widths & width)
                append_words(spirv, (uint32_t[]){4U << 16 | OP_EXECUTION_MODE, function, asked[i].mode, width}, 4);
    append_words(spirv, words + entry_end, count - entry_end);
}

static glslang_input_t input_for(const char *glsl) {
    return (glslang_input_t){.language = GLSLANG_SOURCE_GLSL,
                             .stage = GLSLANG_STAGE_COMPUTE,
                             .client = GLSLANG_CLIENT_VULKAN,
                             .client_version = GLSLANG_TARGET_VULKAN_1_1,
                             .target_language = GLSLANG_TARGET_SPV,
                             .target_language_version = GLSLANG_TARGET_SPV_1_3,
                             .code = glsl,
                             .default_version = 450,
                             .default_profile = GLSLANG_NO_PROFILE,
                             .messages = GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT,
                             .resource = glslang_default_resource()};
}

static wgnn_status compile(const wgnn_shader *shader, const char *glsl, const wgnn_float_controls *controls,
                           wgnn_text *spirv, wgnn_error *err) {
    const glslang_input_t input = input_for(glsl);
    glslang_shader_t *stage = glslang_shader_create(&input);
    glslang_program_t *program = glslang_program_create();
    wgnn_status st = WGNN_OK;
    if (!glslang_shader_preprocess(stage, &input) || !glslang_shader_parse(stage, &input)) {
        st = report(shader, glslang_shader_get_info_log(stage), err);
    } else {
        glslang_program_add_shader(program, stage);
        if (!glslang_program_link(program, input.messages))
            st = report(shader, glslang_program_get_info_log(program), err);
    }
    if (!st) {
        // Drivers optimise anyway, and glslang's optimiser would only add to the wait.
        glslang_spv_options_t options = {.disable_optimizer = true};
        glslang_program_SPIRV_generate_with_options(program, GLSLANG_STAGE_COMPUTE, &options);
        const uint32_t *words = glslang_program_SPIRV_get_ptr(program);
        const size_t count = glslang_program_SPIRV_get_size(program);
        append_module(spirv, words, count, controls);
        st = spirv->failed ? wgnn_fail_memory(err) : refuse_ambiguity(shader, words, count, err);
    }
    glslang_program_delete(program);
    glslang_shader_delete(stage);
    return st;
}

wgnn_status wgnn_spirv_compile(const wgnn_shader *shader, bool push, const wgnn_float_controls *controls,
                               wgnn_text *spirv, wgnn_error *err) {
    wgnn_text glsl = {0};
    wgnn_status st = wgnn_translate(shader, push, &glsl, err);
    // Never finalised: that would discard the built-in tables, which take 0.15 s to make. Calls after the first only
    // count.
    if (!st) glslang_initialize_process();
    if (!st) st = compile(shader, glsl.data, controls, spirv, err);
    wgnn_text_free(&glsl);
    return st;
}

void wgnn_spirv_warm_up(void *unused) {
    (void)unused;
    glslang_initialize_process();
    const glslang_input_t input = input_for("#version 450\nvoid main() {}\n");
    glslang_shader_t *stage = glslang_shader_create(&input);
    glslang_shader_preprocess(stage, &input);
    glslang_shader_delete(stage);
}
