// From pixels as they are stored to the model's input, a thread for each pixel of each window. Also notes which are valid.
#include tiler/job
#input pixels: u32
#output image: f32
#output valid: u32
#param columns, area: divisor
#param items, bands, window_words, mask_word, raster_rows, raster_columns, nodata_low, nodata_high, sign_mask: u32
#if SCALED
    #input factors: f32
#end

// The bits of an element. Only a float64 has an upper word.
fn stored(first_word: u32, element: u32) -> vec2u {
#if BYTES == 8
    return vec2u(pixels[first_word + 2u * element], pixels[first_word + 2u * element + 1u]);
#elif BYTES == 4
    return vec2u(pixels[first_word + element], 0u);
#else
    let word: u32 = pixels[first_word + element / ${4 / BYTES}u];
    return vec2u((word >> (element % ${4 / BYTES}u * ${8 * BYTES}u)) & ${BYTES == 1 ? 255 : 65535}u, 0u);
#end
}

// The bits of the nearest f32. Floats stay bits until they are known to be finite.
fn widened(raw: vec2u) -> u32 {
#if KIND == "unsigned"
    return bitcast<u32>(f32(raw.x));
#elif KIND == "signed"
    return bitcast<u32>(f32(bitcast<i32>(raw.x << ${32 - 8 * BYTES}u) >> ${32 - 8 * BYTES}u));
#elif BYTES == 2
    if ((raw.x & 0x7c00u) == 0x7c00u) { return 0x7f800000u; }
    // Some GPUs flush the halves that have no exponent.
    if ((raw.x & 0x7c00u) == 0u) { return bitcast<u32>(f32(raw.x & 0x3ffu) / 16777216.0) | ((raw.x & 0x8000u) << 16u); }
    return bitcast<u32>(unpack2x16float(raw.x).x);
#elif BYTES == 4
    return raw.x;
#else
    let exponent: u32 = (raw.y >> 20u) & 0x7ffu;
    if (exponent <= 896u) { return raw.y & 0x80000000u; }
    if (exponent >= 896u + 255u) { return 0x7f800000u; }
    let cut: u32 = ((exponent - 896u) << 23u) | ((raw.y & 0xfffffu) << 3u) | (raw.x >> 29u);
    let rounds_up: bool = (raw.x & 0x1fffffffu) + (cut & 1u) > 0x10000000u;
    return (raw.y & 0x80000000u) | (cut + select(0u, 1u, rounds_up));
#end
}

// The mask lets a nodata of 0 match -0 too.
fn is_nodata(raw: vec2u) -> bool {
#if BYTES == 8
    return raw.x == p.nodata_low && (raw.y & p.sign_mask) == p.nodata_high;
#else
    return (raw.x & p.sign_mask) == p.nodata_low;
#end
}

// The raster continues as its own mirror image, about its outermost pixels.
fn mirrored(position: u32, size: u32) -> u32 {
    let period: u32 = max(2u * size - 2u, 1u);
    let phase: u32 = u32(abs(bitcast<i32>(position))) % period;
    return min(phase, period - phase);
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let job: u32 = div_area(item);
    let at: u32 = item - job * p.area;
    let row: u32 = div_columns(at);
    let size: vec2u = read_size(job);
    let origin: vec2u = origin_of(job);
    let source: vec2u = vec2u(mirrored(origin.x + row, p.raster_rows),
                              mirrored(origin.y + at - row * p.columns, p.raster_columns)) - read_start(job);
    let pixel: u32 = source.x * size.y + source.y;
    let first_word: u32 = job * p.window_words;
#if INTERLEAVED
    let first: u32 = pixel * p.bands;
    let band_stride: u32 = 1u;
#else
    let first: u32 = pixel;
    let band_stride: u32 = size.x * size.y;
#end

    var good: bool = size.x != 0u; // A batch need not be full.
#if MASKED
    if (good) { good = ((pixels[first_word + p.mask_word + pixel / 4u] >> (pixel % 4u * 8u)) & 255u) != 0u; }
#end
#if KIND == "float" || NODATA != ""
    var matches: u32 = 0u;
    for (var band: u32 = 0u; good && band < p.bands; band++) {
        let raw: vec2u = stored(first_word, first + band * band_stride);
        good = (widened(raw) & 0x7f800000u) != 0x7f800000u;
        matches += select(0u, 1u, is_nodata(raw));
    }
    #if NODATA != ""
        good = good && matches < ${NODATA == "all" ? "p.bands" : "1u"};
    #end
#end
    valid[item] = select(0u, 1u, good);

    for (var band: u32 = 0u; band < p.bands; band++) {
        var value: f32 = 0.0;
        if (good) {
            value = bitcast<f32>(widened(stored(first_word, first + band * band_stride)));
#if SCALED
            value = (value * factors[3u * band] - factors[3u * band + 1u]) * factors[3u * band + 2u];
#end
        }
        image[(job * p.bands + band) * p.area + at] = value;
    }
}
