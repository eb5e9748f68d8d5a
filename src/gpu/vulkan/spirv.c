#include "gpu/vulkan/spirv.h"
#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <stdlib.h>
#include <string.h>

// Quotes the line that the log's first message, "ERROR: 0:LINE: ...", is about.
static wgnn_status report(const wgnn_shader *shader, const char *log, wgnn_error *err) {
    const char *place = strstr(log, " 0:"), *line = shader->source.data;
    for (long n = place ? strtol(place + 3, NULL, 10) : 0; n > 1 && strchr(line, '\n'); n--)
        line = strchr(line, '\n') + 1;
    return wgnn_fail(err, WGNN_INTERNAL, "shader %s does not compile at '%.*s': %s", shader->name,
                     (int)strcspn(line, "\n"), line, log);
}

static wgnn_status compile(const wgnn_shader *shader, const char *glsl, wgnn_text *spirv, wgnn_error *err) {
    const glslang_input_t input = {.language = GLSLANG_SOURCE_GLSL,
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
        wgnn_text_append(spirv, (const char *)glslang_program_SPIRV_get_ptr(program),
                         glslang_program_SPIRV_get_size(program) * sizeof(uint32_t));
        if (spirv->failed) st = wgnn_fail_memory(err);
    }
    glslang_program_delete(program);
    glslang_shader_delete(stage);
    return st;
}

wgnn_status wgnn_spirv_compile(const wgnn_shader *shader, bool push, wgnn_text *spirv, wgnn_error *err) {
    wgnn_text glsl = {0};
    wgnn_status st = wgnn_translate(shader, push, &glsl, err);
    // Never finalised: that would discard the built-in tables, which take 0.15 s to make. Calls after the first only
    // count.
    if (!st) glslang_initialize_process();
    if (!st) st = compile(shader, glsl.data, spirv, err);
    wgnn_text_free(&glsl);
    return st;
}
