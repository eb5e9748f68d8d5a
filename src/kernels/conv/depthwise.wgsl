// A thread has four channels of a TH by TW block of outputs, so each input that it loads serves several of them.
// The window is KH by KW, with strides SH and SW and dilations DH and DW. Coordinates in the padding wrap around.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/input NAME = "taps"
#include kernels/tensor/sink
#param chunk, chunks, blocks_y, blocks_x: divisor
#param items, height, width, pad_y, pad_x: u32
#param x_size2, x_size3, x_stride0, x_stride2, x_stride3, taps_stride0, taps_stride1: u32

fn pixel(image: u32, row: u32, column: u32, lane: u32) -> vec4f {
    var v: vec4f = vec4f(0.0);
    if (row < p.x_size2 && column < p.x_size3) {
        v = x_load(image + row * p.x_stride2 + column * p.x_stride3, lane);
    }
    return v;
}

fn run(group: u32, thread: u32) {
    // A cache line of channels varies fastest and then the rows, so a workgroup finds most of its halo in its own cache.
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) {
        return;
    }
    let by_row: u32 = div_chunk(item);
    let by_column: u32 = div_blocks_y(by_row);
    let by_chunk: u32 = div_blocks_x(by_column);
    let n: u32 = div_chunks(by_chunk);
    let lane: u32 = ((by_chunk - n * p.chunks) * p.chunk + item - by_row * p.chunk) * 4u;
    let top: u32 = (by_row - by_column * p.blocks_y) * ${TH}u;
    let left: u32 = (by_column - by_chunk * p.blocks_x) * ${TW}u;
    let first_y: u32 = top * ${SH}u - p.pad_y;
    let first_x: u32 = left * ${SW}u - p.pad_x;
    #for i in 0..TH * TW
        var sum${i}: vec4f = vec4f(0.0);
    #end

    // A large window is walked a row at a time, to keep the shader short.
    #let ROLLED = KH * KW > 25 || (KH * KW > 9 && TH * TW > 4)
    for (var row: u32 = 0u; row < ${ROLLED ? KH : 1}u; row++) {
        #let TAP_ROWS = ROLLED ? 1 : KH
        #for tap in 0..TAP_ROWS * KW
            let weight${tap}: vec4f = taps_load((row + ${tap / KW}u) * p.taps_stride0 + ${tap % KW}u * p.taps_stride1, lane);
        #end
        // Without dilation, neighbouring outputs share the patch's pixels. With it, each tap has pixels of its own.
        #let APART_Y = DH > 1 ? TAP_ROWS : min(SH, TAP_ROWS), APART_X = DW > 1 ? KW : min(SW, KW)
        #for y in 0..(TH - 1) * APART_Y + TAP_ROWS
            #for x in 0..(TW - 1) * APART_X + KW
                #let dy = APART_Y == TAP_ROWS ? y / APART_Y * SH + y % APART_Y * DH : y
                #let dx = APART_X == KW ? x / APART_X * SW + x % APART_X * DW : x
                let v${y}_${x}: vec4f = pixel(n * p.x_stride0, first_y + row * ${DH}u + ${dy}u, first_x + ${dx}u, lane);
                #for i in 0..TH * TW
                    #let ky = y - i / TW * APART_Y, kx = x - i % TW * APART_X
                    #if ky >= 0 && ky < TAP_ROWS && kx >= 0 && kx < KW
                        sum${i} = fma(v${y}_${x}, weight${ky * KW + kx}, sum${i});
                    #end
                #end
            #end
        #end
    }

    #for i in 0..TH * TW
        let at${i}: u32 = (n * p.height + min(top + ${i / TW}u, p.height - 1u)) * p.width + min(left + ${i % TW}u, p.width - 1u);
        sum${i} = finish(at${i}, lane, sum${i});
    #end
    #for i in 0..TH * TW
        if (top + ${i / TW}u < p.height && left + ${i % TW}u < p.width) {
            store(at${i}, lane, sum${i});
        }
    #end
}
