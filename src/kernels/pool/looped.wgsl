// Pooling with any window. The loops visit only the taps that lie inside the input.
#include kernels/pool/common
#let POOLED = AVERAGE ? "vec4f" : "vec4i"

#for i in 0..3
    fn taps${i}(output: u32) -> vec2u {
        return vec2u(tap_at${i}(output, p.pad${i}), tap_at${i}(output, p.pad${i} + p.x_size${i + 2}));
    }
    fn offset${i}(output: u32, tap: u32) -> u32 {
        return (output * p.stride${i} + tap * p.dilation${i} - p.pad${i}) * p.x_stride${i + 2};
    }
#end

fn pool_window(s: Spot, column: u32) -> ${POOLED} {
    let deep: vec2u = taps0(s.depth);
    let down: vec2u = taps1(s.row);
    let across: vec2u = taps2(column);
    var whole: ${POOLED} = nothing();
    for (var d: u32 = deep.x; d < deep.y; d++) {
        for (var h: u32 = down.x; h < down.y; h++) {
            let at: u32 = s.at + offset0(s.depth, d) + offset1(s.row, h);
            var line: ${POOLED} = nothing();
            for (var w: u32 = across.x; w < across.y; w++) {
                line = join(line, enter(x_load(at + offset2(column, w), s.lane)));
            }
            whole = join(whole, line);
        }
    }
    return whole;
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) {
        return;
    }
    let s: Spot = locate(item);
    #if PLANAR
        #param outputs2: u32
        var pooled: ${POOLED} = nothing();
        for (var i: u32 = 0u; i < min(p.outputs2 - s.column, 4u); i++) {
            pooled = select(pooled, pool_window(s, s.column + i), eq_u(vec4u(0u, 1u, 2u, 3u), vec4u(i)));
        }
        deliver(s, s.row, pooled);
    #else
        deliver(s, s.row, pool_window(s, s.column));
    #end
}
