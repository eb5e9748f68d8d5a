// Submitting a plan with the buffers that its ports are bound to.
#include "gpu/plan_parts.h"
#include <assert.h>
#include <string.h>

wgnn_status wgnn_plan_port(wgnn_plan *plan, uint64_t bytes, wgnn_buffer **out, wgnn_error *err) {
    WGNN_TRY(wgnn_plan_temporary(plan, bytes, out, err));
    plan->virtual_buffers->port = true;
    return WGNN_OK;
}

void wgnn_port_bind(wgnn_buffer *port, wgnn_buffer *buffer, uint64_t offset) {
    wgnn_virtual_buffer *s = (wgnn_virtual_buffer *)port;
    assert(port->kind == WGNN_BUFFER_VIRTUAL && s->port && offset % WGNN_BINDING_ALIGN == 0);
    s->real = buffer;
    s->offset = offset;
}

wgnn_status wgnn_plan_report_port(wgnn_plan *plan, wgnn_buffer **out, wgnn_error *err) {
    if (!plan->report) WGNN_TRY(wgnn_plan_port(plan, sizeof(wgnn_plan_report), &plan->report, err));
    *out = plan->report;
    return WGNN_OK;
}

wgnn_buffer *wgnn_plan_used_report_port(const wgnn_plan *plan) {
    return plan->report && ((const wgnn_virtual_buffer *)plan->report)->last_use ? plan->report : NULL;
}

static void drop(wgnn_plan *plan, size_t index) {
    wgnn_commands *c = plan->commands[index];
    for (size_t i = 0; c && c->ports && i < plan->ports.count; i++) c->ports[i].buffer->port_uses--;
    wgnn_commands_free(plan->dev, c);
    plan->commands[index] = NULL;
}

void wgnn_plan_drop_commands(wgnn_plan *plan) {
    wgnn_device *dev = plan->dev;
    for (size_t i = 0; i < WGNN_KEPT_BINDINGS; i++) drop(plan, i);
    for (size_t i = plan->ports.count ? dev->plans_with_ports.count : 0; i-- > 0;) {
        if (dev->plans_with_ports.at[i] != plan) continue;
        dev->plans_with_ports.at[i] = dev->plans_with_ports.at[--dev->plans_with_ports.count];
        break;
    }
}

void wgnn_plans_forget(const wgnn_buffer *buffer) {
    const wgnn_device *dev = buffer->dev;
    for (size_t p = dev->plans_with_ports.count; buffer->port_uses && p-- > 0;) {
        wgnn_plan *plan = dev->plans_with_ports.at[p];
        for (size_t c = 0; c < WGNN_KEPT_BINDINGS; c++)
            for (size_t i = 0; plan->commands[c] && i < plan->ports.count; i++)
                if (plan->commands[c]->ports[i].buffer == buffer) drop(plan, c);
    }
    assert(!buffer->port_uses);
}

static wgnn_status record(wgnn_plan *plan, wgnn_commands **out, wgnn_error *err) {
    wgnn_binding *ports = wgnn_alloc(plan->ports.count, sizeof *ports);
    if (!ports) return wgnn_fail_memory(err);
    const wgnn_status st =
        wgnn_commands_create(plan->dev, plan->dispatches.at, plan->dispatches.count, plan->params, false, out, err);
    if (st) {
        wgnn_free(ports);
        return st;
    }
    (*out)->ports = ports;
    for (size_t i = 0; i < plan->ports.count; i++) {
        ports[i] = (wgnn_binding){plan->ports.at[i]->real, plan->ports.at[i]->offset};
        ports[i].buffer->port_uses++;
    }
    return WGNN_OK;
}

wgnn_status wgnn_plan_prepare_ports(wgnn_plan *plan, wgnn_error *err) {
    for (const wgnn_dispatch *d = plan->dispatches.at; d < plan->dispatches.at + plan->dispatches.count; d++) {
        for (size_t b = 0; b < d->pipeline->shader.buffer_count; b++) {
            wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
            if (!s || !s->port || s->last_use) continue;
            s->last_use = 1;
            if (!WGNN_LIST_PUSH(plan->ports, s)) return wgnn_fail_memory(err);
        }
    }
    if (!plan->ports.count) return record(plan, &plan->commands[0], err);
    return WGNN_LIST_PUSH(plan->dev->plans_with_ports, plan) ? WGNN_OK : wgnn_fail_memory(err);
}

static bool is_current(const wgnn_plan *plan, const wgnn_commands *c) {
    for (size_t i = 0; c && i < plan->ports.count; i++)
        if (c->ports[i].buffer != plan->ports.at[i]->real || c->ports[i].offset != plan->ports.at[i]->offset)
            return false;
    return c != NULL;
}

// Puts the commands for the present binding first.
static wgnn_status find_commands(wgnn_plan *plan, wgnn_error *err) {
    size_t at = 0;
    while (at < WGNN_KEPT_BINDINGS && !is_current(plan, plan->commands[at])) at++;
    if (at == WGNN_KEPT_BINDINGS) {
        WGNN_TRY(wgnn_send_unsent(plan->dev, err));
        // A software adapter has room for only so many recorded dispatches.
        const uint64_t room = plan->dev->mapping_limit;
        const bool crowded = room && plan->dispatches.count * WGNN_KEPT_BINDINGS > room / 4;
        for (size_t i = 0; crowded && i < WGNN_KEPT_BINDINGS; i++) drop(plan, i);
        at = 0;
        while (at < WGNN_KEPT_BINDINGS - 1 && plan->commands[at]) at++;
        drop(plan, at);
        WGNN_TRY(record(plan, &plan->commands[at], err));
    }
    wgnn_commands *found = plan->commands[at];
    memmove((void *)(plan->commands + 1), (void *)plan->commands, at * sizeof *plan->commands);
    plan->commands[0] = found;
    return WGNN_OK;
}

wgnn_status wgnn_plan_submit_commands(wgnn_plan *plan, wgnn_commands *c, bool paced, wgnn_error *err) {
    const wgnn_status st = wgnn_commands_submit(plan->dev, c, paced, err);
    if (c->last_use <= plan->last_use) return st;
    plan->last_use = c->last_use;
    for (size_t i = 0; i < plan->held.count; i++) plan->held.at[i]->last_use = c->last_use;
    for (size_t i = 0; i < plan->ports.count; i++) plan->ports.at[i]->real->last_use = c->last_use;
    if (plan->params) plan->params->last_use = c->last_use;
    return st;
}

static wgnn_status submit(wgnn_plan *plan, bool paced, wgnn_error *err) {
    if (plan->state != WGNN_PLAN_FINISHED) return wgnn_fail(err, WGNN_INVALID, "the plan is not finished");
    WGNN_TRY(find_commands(plan, err));
    return wgnn_plan_submit_commands(plan, plan->commands[0], paced, err);
}

wgnn_status wgnn_plan_submit(wgnn_plan *plan, wgnn_error *err) { return submit(plan, false, err); }

wgnn_status wgnn_plan_submit_paced(wgnn_plan *plan, wgnn_error *err) { return submit(plan, true, err); }
