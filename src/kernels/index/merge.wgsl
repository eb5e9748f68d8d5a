// One pass of a merge sort. Each element finds its place in the neighbouring run of p.span by bisection.
#include kernels/index/lines
#param span: u32
#if FIRST
    fn element(a: u32, b: u32, c: u32) -> u32 { return b; }
#else
    #include kernels/tensor/input NAME = "order"
    fn element(a: u32, b: u32, c: u32) -> u32 { return u32(order_get(out_at(a, b, c))); }
#end

fn precedes(a: u32, c: u32, one: u32, other: u32) -> bool {
    let less: i32 = less_${x_TYPE}(four_${x_TYPE}(x_get(x_at(a, one, c))), four_${x_TYPE}(x_get(x_at(a, other, c)))).x;
    let same: i32 = equal_${x_TYPE}(four_${x_TYPE}(x_get(x_at(a, one, c))), four_${x_TYPE}(x_get(x_at(a, other, c)))).x;
    return less != 0i || (same != 0i && one < other);
}

fn work(a: u32, b: u32, c: u32) {
    let mine: u32 = element(a, b, c);
    let start: u32 = b & (0u - p.span);
    let neighbour: u32 = min(start ^ p.span, p.length);
    var low: u32 = neighbour;
    var high: u32 = min(neighbour + p.span, p.length);
    while (low < high) {
        let middle: u32 = (low + high) >> 1u;
        if (precedes(a, c, element(a, middle, c), mine)) { low = middle + 1u; } else { high = middle; }
    }
    out_set(out_at(a, b - (start & p.span) + (low - neighbour), c), i32(mine));
}
