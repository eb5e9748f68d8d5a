// watched(v) gives v, and notes it if a finite lane would round to an infinity in f16. The entry point reports that as
// the thread ends. See wgnn_plan_tag.
#if WATCH
    #output watch: u32
    #param watch_code: u32
    // Without its sign, and counted from 65520, such a float is a smaller integer than any other. Keeping the least
    // takes no branch, which would stop the loads and stores around it from being in flight together.
    const FIRST_TOO_LARGE: u32 = 0x8effe000u;
    var<private> least_excess: u32 = 0xffffffffu;
    fn watched(v: vec4f) -> vec4f {
        let excess: vec4u = bitcast<vec4u>(v) * 2u - FIRST_TOO_LARGE;
        least_excess = min(min(min(least_excess, excess.x), excess.y), min(excess.z, excess.w));
        return v;
    }
    fn report_overflow() {
        if (least_excess < 0xff000000u - FIRST_TOO_LARGE) { watch[0] = p.watch_code; }
    }
#else
    fn watched(v: vec4f) -> vec4f { return v; }
#end
