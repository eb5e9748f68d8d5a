// Pooling with a small window, all of whose loads are in flight together. Indices before the input wrap around, so
// one comparison finds the padding on both sides.
#include kernels/pool/common
#let POOLED = AVERAGE ? "vec4f" : "vec4i"

// At a column of x: four channels, or if x is PLANAR the four columns from there on.
fn fetch(at: u32, column: u32, lane: u32) -> ${POOLED} {
    #if PLANAR && x_MODE == "vector"
        return select(nothing(), enter(x_load(at, min(column, p.x_size4 - 4u))), column < p.x_size4);
    #elif PLANAR
        let columns: vec4u = vec4u(column) + vec4u(0u, 1u, 2u, 3u);
        let held: vec4u = vec4u(at) + min(columns, vec4u(p.x_size4 - 1u)) * p.x_stride4;
        let v: vec4f = vec4f(x_get(held.x), x_get(held.y), x_get(held.z), x_get(held.w));
        return select(nothing(), enter(v), lt_u(columns, vec4u(p.x_size4)));
    #elif x_TYPE == "i8" && !AVERAGE
        return select(nothing(), enter_bytes(x_i8x4(at + min(column, p.x_size4 - 1u) * p.x_stride4, lane)), column < p.x_size4);
    #else
        let v: vec4f = x_load(at + min(column, p.x_size4 - 1u) * p.x_stride4, lane);
        return select(nothing(), enter(v), column < p.x_size4);
    #end
}

// Pools one row of x along the window's width.
fn sweep(s: Spot, plane: u32, row: u32) -> ${POOLED} {
    let at: u32 = plane + min(row, p.x_size3 - 1u) * p.x_stride3;
    #if PLANAR
        #let LEAD = ceil_div(PAD, 4) * 4
        #for i in 0..(LEAD - PAD + 3 * STRIDE + (WIDTH - 1) * DILATION) / 4 + 1
            let v${i}: ${POOLED} = fetch(at, s.column * ${STRIDE}u + ${4 * i}u - ${LEAD}u, 0u);
        #end
    #end
    #for k in 0..WIDTH
        #if PLANAR
            let tap${k}: ${POOLED} = ${POOLED}(
                #for lane in 0..4
                    #let c = LEAD - PAD + lane * STRIDE + k * DILATION
                    v${c / 4}[${c % 4}] ${lane < 3 ? "," : ""}
                #end
            );
        #else
            let tap${k}: ${POOLED} = fetch(at, s.column * ${STRIDE}u + ${k * DILATION}u - ${PAD}u, s.lane);
        #end
    #end
    var line: ${POOLED} = tap0;
    #for k in 1..WIDTH
        line = join(line, tap${k});
    #end
    return select(nothing(), line, row < p.x_size3);
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) {
        return;
    }
    let s: Spot = locate(item);
    #for r in 0..ROWS
        var pooled${r}: ${POOLED} = nothing();
    #end
    #if SOLID
        let last: u32 = tap_at0(s.depth, p.pad0 + p.x_size2);
        for (var d: u32 = tap_at0(s.depth, p.pad0); d < last; d++) {
            let plane: u32 = s.at + (s.depth * p.stride0 + d * p.dilation0 - p.pad0) * p.x_stride2;
    #else
            let plane: u32 = s.at;
    #end
    // With several ROWS the dilation down is 1.
    #for i in 0..(ROWS - 1) * DOWN + HEIGHT
            let line${i}: ${POOLED} = sweep(s, plane, s.row * p.stride1 + ${i}u * p.dilation1 - p.pad1);
        #for r in 0..ROWS
            #if i >= r * DOWN && i < r * DOWN + HEIGHT
                pooled${r} = join(pooled${r}, line${i});
            #end
        #end
    #end
    #if SOLID
        }
    #end
    #for r in 0..ROWS
        if (s.row + ${r}u < p.outputs1) {
            deliver(s, s.row + ${r}u, pooled${r});
        }
    #end
}
