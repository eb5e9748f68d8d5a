// Reading a tile's patch of the input x, which is zero outside the image.
#include kernels/conv/transform/tiles
#include kernels/tensor/input NAME = "x"
#param x_stride0, x_stride1, x_stride3, x_stride4, x_size3, x_size4: u32
#param stride0, stride1, dilation0, dilation1, pad0, pad1: u32

// The index is clamped rather than guarded, so that all of a thread's loads can be in flight together.
fn sample_of(item: Item, tile: Tile, down: u32, along: u32) -> vec4f {
    let row: u32 = tile.top * p.stride0 - p.pad0 + down * p.dilation0;
    let column: u32 = tile.left * p.stride1 - p.pad1 + along * p.dilation1;
    let inside: bool = row < p.x_size3 && column < p.x_size4;
    let at: u32 = tile.image * p.x_stride0 + item.channel_group * p.x_stride1 +
                  select(0u, row, row < p.x_size3) * p.x_stride3 + select(0u, column, column < p.x_size4) * p.x_stride4;
    return select(vec4f(0.0), x_load(at, item.vector * 4u), inside);
}
