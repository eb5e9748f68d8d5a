// RoiAlign, with a thread for each bin and channel.
#include kernels/tensor/input NAME = "x"
#include kernels/tensor/input NAME = "regions"
#include kernels/tensor/input NAME = "images"
#include kernels/tensor/output NAME = "out"
#param x_size0, x_size2, x_size3, regions_stride0, images_stride0, items, samples, half_pixel, maximum: u32
#param x_stride0, x_stride1, x_stride2, x_stride3, out_stride0, out_stride1, out_stride2, out_stride3: u32
#param out_size1, out_size2, out_size3: divisor
#param scale: f32

// The four terms of a bilinear sample. One that is more than a pixel outside is zero.
fn terms(plane: u32, point: vec2f) -> vec4f {
    let size: vec2f = vec2f(f32(p.x_size3), f32(p.x_size2));
    if (!(point.x >= -1.0 && point.y >= -1.0 && point.x <= size.x && point.y <= size.y)) { return vec4f(0.0); }
    let inside: vec2f = clamp(point, vec2f(0.0), size - 1.0);
    let last: vec2u = vec2u(p.x_size3 - 1u, p.x_size2 - 1u);
    let stride: vec2u = vec2u(p.x_stride3, p.x_stride2);
    let low: vec2u = min(vec2u(inside), last) * stride;
    let high: vec2u = min(vec2u(inside) + 1u, last) * stride;
    let t: vec2f = inside - floor(inside);
    return vec4f(x_get(plane + low.y + low.x), x_get(plane + low.y + high.x), x_get(plane + high.y + low.x), x_get(plane + high.y + high.x)) *
        vec4f((1.0 - t.y) * (1.0 - t.x), (1.0 - t.y) * t.x, t.y * (1.0 - t.x), t.y * t.x);
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let cell: u32 = div_out_size1(item);
    let strip: u32 = div_out_size3(cell);
    let region: u32 = div_out_size2(strip);
    let channel: u32 = item - cell * p.out_size1;
    let bin: vec2u = vec2u(cell - strip * p.out_size3, strip - region * p.out_size2);

    let box: vec4f = regions_load(region * p.regions_stride0, 0u) * p.scale - 0.5 * f32(p.half_pixel);
    let extent: vec2f = select(max(box.zw - box.xy, vec2f(1.0)), box.zw - box.xy, p.half_pixel != 0u);
    let bin_size: vec2f = extent / vec2f(f32(p.out_size3), f32(p.out_size2));
    // The margin keeps an inexact division from adding a sample.
    let grid: vec2f = select(max(ceil(bin_size * 0.9999995), vec2f(0.0)), vec2f(f32(p.samples)), p.samples != 0u);
    // However large the region, its samples are over half a pixel apart, so only so many can fall on the image.
    let most: vec2u = select(2u * vec2u(p.x_size3, p.x_size2) + 8u, vec2u(p.samples), p.samples != 0u);
    let before: vec2f = floor(((-1.0 - box.xy) / bin_size - vec2f(bin)) * grid) - 1.0;
    let first: vec2f = vec2f(select(0.0, clamp(before.x, 0.0, grid.x), grid.x > f32(most.x)),
                             select(0.0, clamp(before.y, 0.0, grid.y), grid.y > f32(most.y)));
    let count: vec2u = min(vec2u(min(grid - first, vec2f(most))), most);
    let plane: u32 = min(u32(images_get(region * p.images_stride0)), p.x_size0 - 1u) * p.x_stride0 + channel * p.x_stride1;
    let skips_zeros: bool = f32(count.x) < grid.x || f32(count.y) < grid.y;
    var total: f32 = 0.0;
    for (var y: u32 = 0u; y < count.y; y++) {
        var line: f32 = 0.0;
        for (var across: u32 = 0u; across < count.x; across++) {
            let place: vec2f = first + vec2f(f32(across), f32(y)) + 0.5;
            let v: vec4f = terms(plane, box.xy + (vec2f(bin) + place / grid) * bin_size);
            let largest: f32 = max(max(v.x, v.y), max(v.z, v.w));
            line += (v.x + v.y + v.z + v.w) / (grid.x * grid.y);
            if (p.maximum != 0u) { total = select(max(total, largest), largest, y + across == 0u && !skips_zeros); }
        }
        if (p.maximum == 0u) { total += line; }
    }
    out_set(region * p.out_stride0 + channel * p.out_stride1 + bin.y * p.out_stride2 + bin.x * p.out_stride3, total);
}
