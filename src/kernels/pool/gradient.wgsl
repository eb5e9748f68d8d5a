// The gradient of pooling, without atomics: each cell of the input gathers from the windows that cover it. For a maximum,
// a first dispatch that is CHOOSING notes which cell wins each window. A thread has four channels of one pixel.
#include kernels/pool/axes
#param vectors, rows, extent0, extent1, extent2: divisor
#param items, outputs0, outputs1, outputs2, windows: u32
#if CHOOSING
    #include kernels/tensor/input NAME = "x"
    #param x_stride0: u32
    #output winners: vec4u
#else
    #include kernels/tensor/input NAME = "dy"
    #include kernels/tensor/sink
    #param dy_stride0, dy_stride2, dy_stride3, dy_stride4: u32
    #if !AVERAGE
        #input winners: vec4u
    #end
#end

// `row` counts the pixels of the batch.
struct Pixel { row: u32, vector: u32, image: u32, place: vec3u }

// Neighbouring threads take neighbouring pixels if the tensors are PLANAR, and otherwise neighbouring channels.
fn pixel_of(item: u32) -> Pixel {
    #if PLANAR
        var s: Pixel = Pixel(item - div_rows(item) * p.rows, div_rows(item), 0u, vec3u(0u));
    #else
        var s: Pixel = Pixel(div_vectors(item), item - div_vectors(item) * p.vectors, 0u, vec3u(0u));
    #end
    s.image = s.row;
    #for back in 0..3
        #let i = 2 - back
        s.place[${i}] = s.image - div_extent${i}(s.image) * p.extent${i};
        s.image = div_extent${i}(s.image);
    #end
    return s;
}

fn cell_number(depth: u32, down: u32, along: u32) -> u32 { return (depth * p.x_size3 + down) * p.x_size4 + along; }

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let s: Pixel = pixel_of(item);
    #if CHOOSING
        let nobody: vec4u = vec4u(0xffffffffu);
        var winner: vec4u = nobody;
        var most: vec4f = vec4f(0.0);
        #for i in 0..3
            let end${i}: u32 = tap_at${i}(s.place[${i}], p.pad${i} + p.x_size${i + 2});
            for (var tap${i}: u32 = tap_at${i}(s.place[${i}], p.pad${i}); tap${i} < end${i}; tap${i}++) {
                let cell${i}: u32 = s.place[${i}] * p.stride${i} + tap${i} * p.dilation${i} - p.pad${i};
        #end
        let v: vec4f = x_load(s.image * p.x_stride0 + cell0 * p.x_stride2 + cell1 * p.x_stride3 + cell2 * p.x_stride4, s.vector * 4u);
        let greater: vec4<bool> = both(lt_f(most, v), neither(is_nan(most)));
        let wins: vec4<bool> = either(either(greater, is_nan(v)), eq_u(winner, nobody));
        winner = select(winner, vec4u(cell_number(cell0, cell1, cell2)), wins);
        most = select(most, v, wins);
        }}}
        winners[item] = winner;
    #else
        var sum: vec4f = vec4f(0.0);
        #for i in 0..3
            let padded${i}: u32 = s.place[${i}] + p.pad${i};
            let reach${i}: u32 = (p.size${i} - 1u) * p.dilation${i};
            let first${i}: u32 = (max(padded${i}, reach${i}) - reach${i} + p.stride${i} - 1u) / p.stride${i};
            let end${i}: u32 = min(padded${i} / p.stride${i} + 1u, p.outputs${i});
            for (var o${i}: u32 = first${i}; o${i} < end${i}; o${i}++) {
                let apart${i}: u32 = padded${i} - o${i} * p.stride${i};
                if (div_dilation${i}(apart${i}) * p.dilation${i} != apart${i}) { continue; }
        #end
        let v: vec4f = dy_load(s.image * p.dy_stride0 + o0 * p.dy_stride2 + o1 * p.dy_stride3 + o2 * p.dy_stride4, s.vector * 4u);
        #if AVERAGE
            sum += v / (counted0(o0) * counted1(o1) * counted2(o2));
        #else
            let window: u32 = ((s.image * p.outputs0 + o0) * p.outputs1 + o1) * p.outputs2 + o2;
            let winner: vec4u = winners[${PLANAR ? "s.vector * p.windows + window" : "window * p.vectors + s.vector"}];
            sum += select(vec4f(0.0), v, eq_u(winner, vec4u(cell_number(s.place.x, s.place.y, s.place.z))));
        #end
        }}}
        emit(s.row, s.vector * 4u, sum);
    #end
}
