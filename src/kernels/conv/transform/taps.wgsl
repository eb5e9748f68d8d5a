// Reading the filters w: an item is four of them, at the input channel that is its row. They are zero past their end.
#include kernels/conv/transform/tiles
#include kernels/tensor/input NAME = "w"
#param w_stride0, w_stride2, w_stride3, w_stride4, w_size2, w_size4: u32

fn tap_of(item: Item, down: u32, along: u32) -> vec4f {
    let at: u32 = item.channel_group * p.w_stride0 + min(item.row, p.w_size2 - 1u) * p.w_stride2 + down * p.w_stride3 +
                  min(along, p.w_size4 - 1u) * p.w_stride4;
    return select(vec4f(0.0), w_load(at, item.vector * 4u), item.row < p.w_size2 && along < p.w_size4);
}
