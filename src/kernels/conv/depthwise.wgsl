// A thread has four channels of a TH by TW block of outputs, so each input that it loads serves several of them.
// The window is KH by KW, with strides SH and SW and dilations DH and DW. Coordinates in the padding wrap around.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/input NAME = "taps"
#include kernels/tensor/sink
#param chunk, chunks, blocks_y, blocks_x: divisor
#param items, height, width, pad_y, pad_x: u32
#param x_size2, x_size3, x_stride0, x_stride2, x_stride3, taps_stride0, taps_stride1: u32

// Without dilation, neighbouring outputs share the pixels of the block's patch. With it, each tap has its own.
#let APART_Y = DH > 1 ? KH : min(SH, KH), APART_X = DW > 1 ? KW : min(SW, KW)
#let PATCH_H = (TH - 1) * APART_Y + KH, PATCH_W = (TW - 1) * APART_X + KW

// How far into the image a row or a column of the patch lies.
fn down(y: u32) -> u32 { return select(y, y / ${KH}u * ${SH}u + y % ${KH}u * ${DH}u, ${APART_Y}u == ${KH}u); }
fn across(x: u32) -> u32 { return select(x, x / ${KW}u * ${SW}u + x % ${KW}u * ${DW}u, ${APART_X}u == ${KW}u); }

fn tap(y: u32, x: u32, lane: u32) -> vec4f { return taps_load(y * p.taps_stride0 + x * p.taps_stride1, lane); }

// Widening f16 inside the branch would make each load wait for the one before.
#let NARROW = x_TYPE == "f16" && x_MODE == "vector", UNIT = NARROW ? "vec4h" : "vec4f"
fn pixel(image: u32, row: u32, column: u32, lane: u32) -> vec4f {
    var v: ${UNIT} = ${UNIT}(vec4f(0.0));
    let inside: bool = row < p.x_size2 && column < p.x_size3;
    let at: u32 = image + row * p.x_stride2 + column * p.x_stride3;
    if (inside) { v = ${NARROW ? "x_unit(0u, at + lane)" : "x_load(at, lane)"}; }
    return vec4f(v);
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
    let image: u32 = n * p.x_stride0;
    let first_y: u32 = top * ${SH}u - p.pad_y;
    let first_x: u32 = left * ${SW}u - p.pad_x;
    #for i in 0..TH * TW
        var sum${i}: vec4f = vec4f(0.0);
    #end

    #if KH > 1 && (KH * KW > 25 || (KH * KW > 9 && TH * TW > 4))
        // A large patch is walked a row at a time, to keep the shader short. Taps cost less to load again than pixels.
        for (var y: u32 = 0u; y < ${PATCH_H}u; y++) {
            #for x in 0..PATCH_W
                let v${x}: vec4f = pixel(image, first_y + down(y), first_x + across(${x}u), lane);
            #end
            #for i in 0..TH
                let ky${i}: u32 = y - ${i * APART_Y}u;
                if (ky${i} < ${KH}u) {
                    #for kx in 0..KW
                        let weight${kx}: vec4f = tap(ky${i}, ${kx}u, lane);
                        #for j in 0..TW
                            sum${i * TW + j} = fma(v${j * APART_X + kx}, weight${kx}, sum${i * TW + j});
                        #end
                    #end
                }
            #end
        }
    #else
        // NVIDIA's compiler makes up to 10% faster code of this inside a loop, unless wgpu has added its checks to it.
        ${LOOPED ? "for (var once: u32 = 0u; once < 1u; once++)" : ""} {
            #for t in 0..KH * KW
                let weight${t}: vec4f = tap(${t / KW}u, ${t % KW}u, lane);
            #end
            #for y in 0..PATCH_H
                #for x in 0..PATCH_W
                    let v${y}_${x}: vec4f = pixel(image, first_y + down(${y}u), first_x + across(${x}u), lane);
                    #for i in 0..TH * TW
                        #let ky = y - i / TW * APART_Y, kx = x - i % TW * APART_X
                        #if ky >= 0 && ky < KH && kx >= 0 && kx < KW
                            sum${i} = fma(v${y}_${x}, weight${ky * KW + kx}, sum${i});
                        #end
                    #end
                #end
            #end
        }
    #end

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
