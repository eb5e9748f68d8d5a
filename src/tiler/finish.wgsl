// From the model's output to cells as they are stored, a thread for each word of each cell.
#include tiler/job
#input outputs: f32
#input valid: u32
#output cells: u32
#param cell_words: divisor
#param items, channels, bands, output_rows, output_columns, window_rows, window_columns, nodata: u32
#param row_num, row_den, column_num, column_den: u32
#param threshold: f32

// Whether any input pixel under an output pixel is valid.
fn has_data(job: u32, at: vec2u) -> bool {
    let num: vec2u = vec2u(p.row_num, p.column_num);
    let den: vec2u = vec2u(p.row_den, p.column_den);
    let start: vec2u = under_start(job);
    let first: vec2u = start + at * num / den;
    let end: vec2u = start + min(((at + vec2u(1u)) * num + den - vec2u(1u)) / den, under_size(job));
    for (var row: u32 = first.x; row < end.x; row++) {
        for (var column: u32 = first.y; column < end.y; column++) {
            if (valid[(job * p.window_rows + row) * p.window_columns + column] != 0u) { return true; }
        }
    }
    return false;
}

fn output_at(place: u32, channel: u32, row: u32, column: u32) -> f32 {
    return outputs[((place * p.channels + channel) * p.output_rows + row) * p.output_columns + column];
}

#if BLENDED
    // In a row of the windows `right` and `right + 1`, the second of which is to the left.
    fn across(job: u32, right: u32, channel: u32, row: u32, column: u32) -> f32 {
        let ramp: u32 = ramp_of(job).y;
        let own: f32 = output_at(place_of(job, right), channel, row, own_offset(job).y + column);
        if (column >= ramp) { return own; }
        let earlier: f32 = output_at(place_of(job, right + 1u), channel, row, earlier_offset(job).y + column);
        return earlier + (own - earlier) * ((f32(column) + 0.5) / f32(ramp));
    }

    fn value_at(job: u32, channel: u32, at: vec2u) -> f32 {
        let ramp: u32 = ramp_of(job).x;
        let own: f32 = across(job, 0u, channel, own_offset(job).x + at.x, at.y);
        if (at.x >= ramp) { return own; }
        let earlier: f32 = across(job, 2u, channel, earlier_offset(job).x + at.x, at.y);
        return earlier + (own - earlier) * ((f32(at.x) + 0.5) / f32(ramp));
    }
#else
    fn value_at(job: u32, channel: u32, at: vec2u) -> f32 {
        let from_corner: vec2u = own_offset(job) + at;
        return output_at(job, channel, from_corner.x, from_corner.y);
    }
#end

fn is_number(value: f32) -> bool { return (bitcast<u32>(value) & 0x7fffffffu) <= 0x7f800000u; }

// The largest 32-bit integers are no f32, so they are not reached by clamping.
fn encoded(value: f32) -> u32 {
#if KIND == "float"
    return bitcast<u32>(value);
#elif BYTES == 4 && KIND == "signed"
    return select(bitcast<u32>(i32(round(clamp(value, -2147483648.0, 2147483520.0)))), 0x7fffffffu, value > 2147483520.0);
#elif BYTES == 4
    return select(u32(round(clamp(value, 0.0, 4294967040.0))), 0xffffffffu, value > 4294967040.0);
#else
    #let RANGE = BYTES == 1 ? 256 : 65536, LOW = KIND == "signed" ? 0 - RANGE / 2 : 0
    return bitcast<u32>(i32(round(clamp(value, ${LOW}.0, ${LOW + RANGE - 1}.0)))) & ${RANGE - 1}u;
#end
}

fn element(job: u32, band: u32, at: vec2u) -> u32 {
    if (!has_data(job, at)) { return p.nodata; }
    var value: f32 = value_at(job, band, at);
    if (!is_number(value)) { return p.nodata; }
#if RESULT == "argmax"
    var best: u32 = 0u;
    for (var channel: u32 = 1u; channel < p.channels; channel++) {
        let other: f32 = value_at(job, channel, at);
        if (!is_number(other)) { return p.nodata; }
        if (other > value) {
            value = other;
            best = channel;
        }
    }
    return encoded(f32(best));
#elif RESULT == "threshold"
    return encoded(select(0.0, 1.0, value > p.threshold));
#else
    return encoded(value);
#end
}

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let job: u32 = div_cell_words(item);
    let size: vec2u = cell_size(job);
    let area: u32 = size.x * size.y;
    let first: u32 = (item - job * p.cell_words) * ${4 / BYTES}u;
    var word: u32 = 0u;
    for (var index: u32 = first; index < min(first + ${4 / BYTES}u, area * p.bands); index++) {
#if INTERLEAVED
        let pixel: u32 = index / p.bands;
        let band: u32 = index % p.bands;
#else
        let pixel: u32 = index % area;
        let band: u32 = index / area;
#end
        word |= element(job, band, vec2u(pixel / size.y, pixel % size.y)) << ((index - first) * ${8 * BYTES}u);
    }
    cells[item] = word;
}
