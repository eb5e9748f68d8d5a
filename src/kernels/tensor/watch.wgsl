// watched(v) gives v, and reports it if a finite lane would round to an infinity in f16. See wgnn_plan_tag.
#if WATCH
    #output watch: u32
    #param watch_code: u32
    fn watched(v: vec4f) -> vec4f {
        let large: vec4<bool> = le_f(vec4f(65520.0), abs(v));
        if (any(large)) {
            if (any(both(large, lt_u(bitcast<vec4u>(abs(v)), vec4u(0x7f800000u))))) {
                watch[0] = p.watch_code;
            }
        }
        return v;
    }
#else
    fn watched(v: vec4f) -> vec4f { return v; }
#end
