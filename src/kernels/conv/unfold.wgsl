// Copies the windows over x [N, G, C, input...] to a sink, one vector a thread. With AS_ROWS the sink is
// [G, N, positions, taps, C], and otherwise it is [N, C, taps, positions] and there is one group.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/sink
#param vectors, taps, positions, planes, taps1, taps2, outputs1, outputs2: divisor
#param items, x_stride0, x_stride1, x_stride2: u32

struct Source { at: u32, inside: bool }

// Outside the input, `at` is still a place that can be read.
fn source_of(plane: u32, tap2: u32, position2: u32) -> Source {
    let tap1: u32 = div_taps2(tap2);
    let tap0: u32 = div_taps1(tap1);
    let position1: u32 = div_outputs2(position2);
    let position0: u32 = div_outputs1(position1);
    var at: u32 = plane;
    var inside: bool = true;
    #for i in 0..3
        #param stride${i}, dilation${i}, pad${i}, x_size${i + 3}, x_stride${i + 3}: u32
        #if i
            let place${i}: u32 = (position${i} - position${i - 1} * p.outputs${i}) * p.stride${i} +
                                 (tap${i} - tap${i - 1} * p.taps${i}) * p.dilation${i} - p.pad${i};
        #else
            let place0: u32 = position0 * p.stride0 + tap0 * p.dilation0 - p.pad0;
        #end
        inside = inside && place${i} < p.x_size${i + 3};
        at += place${i} * p.x_stride${i + 3};
    #end
    return Source(select(plane, at, inside), inside);
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let row: u32 = div_vectors(item);
    let column: u32 = (item - row * p.vectors) * 4u;
    let window: u32 = div_taps(row);
    let tap: u32 = row - window * p.taps;
    #if AS_ROWS
        let plane: u32 = div_positions(window);
        let channel_group: u32 = div_planes(plane);
        let source: Source = source_of((plane - channel_group * p.planes) * p.x_stride0 + channel_group * p.x_stride1, tap,
                                       window - plane * p.positions);
        emit(row, column, select(vec4f(0.0), x_load(source.at, column), source.inside));
    #else
        let image: u32 = div_planes(window);
        let plane: u32 = image * p.x_stride0 + (window - image * p.planes) * p.x_stride2;
        #for i in 0..4
            let source${i}: Source = source_of(plane, tap, column + ${i}u);
            let value${i}: f32 = select(0.0, x_get(source${i}.at), source${i}.inside);
        #end
        emit(row, column, vec4f(value0, value1, value2, value3));
    #end
}
