// Loading the items of a reduction from x.
#include kernels/reduce/layout

// An item's reduced row and its lane. One past the last repeats it.
fn item_place(s: Role, item: u32) -> vec2u {
    let held: u32 = min(item, p.items - 1u);
    #if !INNER
        return vec2u(held, s.lane);
    #elif AXES == KEPT
        return vec2u(0u, held * 4u);
    #else
        let row: u32 = div_vectors(held);
        return vec2u(row, (held - row * p.vectors) * 4u);
    #end
}

// The lanes of an item that count towards a result.
fn item_mask(s: Role, item: u32, end: u32) -> vec4<bool> {
    #if INNER && x_MODE != "vector"
        return lt_u(vec4u(item_place(s, item).y) + vec4u(0u, 1u, 2u, 3u), vec4u(select(0u, p.lanes, item < end)));
    #else
        return vec4<bool>(item < end);
    #end
}

#for reduced in 0..2
    #let FIRST = reduced ? KEPT : 0, END = reduced ? AXES : KEPT
    #for axis in FIRST + 1..END
        #param x_size${axis}: divisor
    #end
    fn ${reduced ? "reduced" : "kept"}_offset(row: u32) -> u32 {
        var rest: u32 = row;
        var at: u32 = 0u;
        #for step in 1..END - FIRST
            #let axis = END - step
            #param x_stride${axis}: u32
            at += (rest - div_x_size${axis}(rest) * p.x_size${axis}) * p.x_stride${axis};
            rest = div_x_size${axis}(rest);
        #end
        #if END > FIRST
            #param x_stride${FIRST}: u32
            at += rest * p.x_stride${FIRST};
        #end
        return at;
    }
#end

fn load_item(s: Role, item: u32) -> vec4f {
    let place: vec2u = item_place(s, item);
    return x_load(kept_offset(s.row) + reduced_offset(place.x), place.y);
}
