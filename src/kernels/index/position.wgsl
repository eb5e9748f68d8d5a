// Reads an index. One that is out of range gives p.limit.
#include kernels/tensor/input NAME = "index"
#param limit: u32
#if REPORTS
    #include kernels/tensor/output NAME = "fault"
    #param code: i32
#end

fn position(at: u32) -> u32 {
    #if index_TYPE == "i64"
        let given: vec2u = index_get(at);
        let low: u32 = select(0x80000000u, given.x, given.y == 0u - (given.x >> 31u));
    #else
        let low: u32 = bitcast<u32>(index_get(at));
    #end
    let found: u32 = min(low + (low >> 31u) * p.limit, p.limit);
    #if REPORTS
        if (found == p.limit) { fault_set(0u, p.code); }
    #end
    return found;
}
