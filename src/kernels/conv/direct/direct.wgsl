// A workgroup computes a tile of one image for 4 * ACROSS filters. It takes four input channels and a block of taps at
// a time, and keeps the patch of the input that they cover in workgroup memory.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/input NAME = "w"
#include kernels/tensor/sink
#param blocks, tiles0, tiles1, channel_groups, tile_outputs1, patch1: divisor
#param tile_outputs0, tile_taps0, tile_taps1, patch0, outputs0, outputs1: u32
#param taps0, taps1, stride0, stride1, dilation0, dilation1, pad0, pad1: u32
#param x_stride0, x_stride1, x_stride3, x_stride4, x_size2, x_size3, x_size4: u32
#param w_stride0, w_stride1, w_stride2, w_stride3, w_size4: u32
#shared pixels: vec4f[${PATCH}]

fn load_patch(thread: u32, image: u32, channel: u32, top: u32, left: u32) {
    for (var i: u32 = thread; i < p.patch0 * p.patch1; i += ${THREADS}u) {
        let row: u32 = top + div_patch1(i);
        let column: u32 = left + i - div_patch1(i) * p.patch1;
        var pixel: vec4f = vec4f(0.0);
        if (row < p.x_size3 && column < p.x_size4) {
            pixel = x_load(image + row * p.x_stride3 + column * p.x_stride4, channel);
        }
        pixels[i] = pixel;
    }
}

fn weights_of(at: u32, channel: u32, first_filter: u32) -> vec4f {
    let weights: vec4f = w_load(at + min(channel, p.x_size2 - 1u) * p.w_stride1, first_filter);
    return select(vec4f(0.0), weights, channel < p.x_size2);
}

// A thread's pixel by its row and column in the tile. The row may be past the tile's last.
fn pixel_of(thread: u32, i: u32) -> vec2u {
    let index: u32 = thread / ${ACROSS}u + i * ${THREADS / ACROSS}u;
    return vec2u(div_tile_outputs1(index), index - div_tile_outputs1(index) * p.tile_outputs1);
}

fn run(group: u32, thread: u32) {
    let tile: u32 = div_blocks(group);
    let strip: u32 = div_tiles1(tile);
    let plane: u32 = div_tiles0(strip);
    let image: u32 = div_channel_groups(plane);
    let channel_group: u32 = plane - image * p.channel_groups;
    let corner: vec2u = vec2u((strip - plane * p.tiles0) * p.tile_outputs0, (tile - strip * p.tiles1) * p.tile_outputs1);
    let first_filter: u32 = ((group - tile * p.blocks) * ${ACROSS}u + thread % ${ACROSS}u) * 4u;
    let read_filter: u32 = select(0u, first_filter, first_filter < p.w_size4);
    #for i in 0..EACH
        let place${i}: u32 = min(pixel_of(thread, ${i}u).x, p.tile_outputs0 - 1u) * p.stride0 * p.patch1 +
                             pixel_of(thread, ${i}u).y * p.stride1;
        var sum${i}: vec4f = vec4f(0.0);
    #end

    for (var channel: u32 = 0u; channel < p.x_size2; channel += 4u) {
        for (var top: u32 = 0u; top < p.taps0; top += p.tile_taps0) {
            for (var left: u32 = 0u; left < p.taps1; left += p.tile_taps1) {
                workgroupBarrier();
                load_patch(thread, image * p.x_stride0 + channel_group * p.x_stride1, channel,
                           corner.x * p.stride0 + top * p.dilation0 - p.pad0,
                           corner.y * p.stride1 + left * p.dilation1 - p.pad1);
                workgroupBarrier();
                for (var down: u32 = top; down < min(top + p.tile_taps0, p.taps0); down++) {
                    for (var along: u32 = left; along < min(left + p.tile_taps1, p.taps1); along++) {
                        let at: u32 = channel_group * p.w_stride0 + down * p.w_stride2 + along * p.w_stride3;
                        let tap: u32 = (down - top) * p.dilation0 * p.patch1 + (along - left) * p.dilation1;
                        #for c in 0..4
                            let weights${c}: vec4f = weights_of(at, channel + ${c}u, read_filter);
                        #end
                        #for i in 0..EACH
                            let pixel${i}: vec4f = pixels[place${i} + tap];
                            #for c in 0..4
                                sum${i} = fma(vec4f(pixel${i}[${c}]), weights${c}, sum${i});
                            #end
                        #end
                    }
                }
            }
        }
    }

    // The sums move up through a loop, so that the epilogue is compiled once.
    for (var i: u32 = 0u; pixel_of(thread, i).x < p.tile_outputs0; i++) {
        let pixel: vec2u = corner + pixel_of(thread, i);
        if (pixel.x < p.outputs0 && pixel.y < p.outputs1 && first_filter < p.w_size4) {
            let row: u32 = ((image * p.outputs0 + pixel.x) * p.outputs1 + pixel.y) * p.channel_groups + channel_group;
            emit(row, first_filter, sum0);
        }
        #for i in 1..EACH
            sum${i - 1} = sum${i};
        #end
    }
}
