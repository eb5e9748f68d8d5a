// A is an image seen through a sliding window: a row is an output position, and K runs over the window's taps with
// the channels fastest. Coordinates in the padding wrap around, so one comparison checks both ends.
#param a_stride2: u32
#for i in 0..RANK
    #param output${i}: divisor
    #param stride${i}, dilation${i}, pad${i}, a_size${4 + i}, a_stride${4 + i}: u32
#end

struct Row { at: u32, place: vec3u }
struct Column { k: u32, at: u32, lane: u32, place: vec3u }

fn a_row(image: u32, m: u32) -> Row {
    var row: Row = Row(image, vec3u(0u));
    var rest: u32 = m;
    #for back in 1..RANK + 1
        #let i = RANK - back
        let above${i}: u32 = div_output${i}(rest);
        row.place[${i}] = (rest - above${i} * p.output${i}) * p.stride${i} - p.pad${i};
        row.at += row.place[${i}] * a_units(p.a_stride${4 + i});
        rest = above${i};
    #end
    row.at += rest * a_units(p.a_stride2);
    return row;
}

fn a_tap(k: u32, which: u32, lane: u32) -> Column {
    var tap: u32 = which;
    var column: Column = Column(k, 0u, lane, vec3u(0u));
    #for back in 1..RANK + 1
        #let i = RANK - back
        #if WINDOW${i} > 1
            #if i > 0
                column.place[${i}] = tap % ${WINDOW${i}}u * p.dilation${i};
            #else
                column.place[0] = tap * p.dilation0;
            #end
            column.at += column.place[${i}] * a_units(p.a_stride${4 + i});
            tap /= ${WINDOW${i}}u;
        #end
    #end
    return column;
}

fn a_column(k: u32) -> Column {
    #if CHUNK
        return a_tap(k, k / ${CHUNK}u % ${WINDOW_TAPS}u, k / ${CHUNK * WINDOW_TAPS}u * ${CHUNK}u + k % ${CHUNK}u);
    #else
        #param channels: divisor
        let tap: u32 = div_channels(k);
        return a_tap(k, tap, k - tap * p.channels);
    #end
}

// Of anything but variables, && becomes a branch.
fn a_inside(row: Row, column: Column) -> bool {
    var inside: bool = true;
    #for i in 0..RANK * PADDED
        let inside${i}: bool = row.place[${i}] + column.place[${i}] < p.a_size${4 + i};
        inside = inside && inside${i};
    #end
    return inside;
}
