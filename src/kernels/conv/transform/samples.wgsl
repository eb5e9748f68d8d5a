// Reading a tile's patch of the input x, which is zero outside the image.
#include kernels/conv/transform/tiles
#include kernels/tensor/input NAME = "x"
#param x_stride0, x_stride1, x_stride3, x_stride4, x_size3, x_size4: u32
#param stride0, stride1, dilation0, dilation1, pad0, pad1: u32

var<private> largest_bits: vec4u = vec4u(0u); // Of the magnitudes that this thread has read.

// The index is clamped rather than guarded, so that all of a thread's loads can be in flight together.
fn sample_of(item: Item, tile: Tile, down: u32, along: u32) -> vec4f {
    let row: u32 = tile.top * p.stride0 - p.pad0 + down * p.dilation0;
    let column: u32 = tile.left * p.stride1 - p.pad1 + along * p.dilation1;
    let inside: bool = row < p.x_size3 && column < p.x_size4;
    let at: u32 = tile.image * p.x_stride0 + item.channel_group * p.x_stride1 +
                  select(0u, row, row < p.x_size3) * p.x_stride3 + select(0u, column, column < p.x_size4) * p.x_stride4;
    let v: vec4f = select(vec4f(0.0), x_load(at, item.vector * 4u), inside);
    largest_bits = max(largest_bits, bitcast<vec4u>(v) & vec4u(0x7fffffffu));
    return v;
}

#if REPORTS_EXTREMES
    #output extreme: u32
#end

// A transform spreads each sample over its tile, so a NaN, an infinity or a nodata value such as -9999 would spoil
// outputs that do not depend on it. From 8192 up, a sample has the convolution done again as a plain sum.
fn report_extremes() {
    #if REPORTS_EXTREMES
        if (any(le_u(vec4u(0x46000000u), largest_bits))) { extreme[0] = 1u; }
    #end
}
