// The window along each axis of x [N, C, D, H, W]. Unless it is SOLID, there is none in depth.
#for i in (SOLID ? 0 : 1)..3
    #param size${i}, stride${i}, pad${i}, x_size${i + 2}, x_stride${i + 2}: u32
    #param dilation${i}: divisor

    // The first tap of an output's window that lies at or past `edge`, which counts from the start of the padding.
    fn tap_at${i}(output: u32, edge: u32) -> u32 {
        let start: u32 = output * p.stride${i};
        let distance: u32 = min(max(edge, start) - start, (p.size${i} - 1u) * p.dilation${i} + 1u);
        return div_dilation${i}(distance + p.dilation${i} - 1u);
    }
    #if AVERAGE
        #param counted_from${i}, counted_to${i}: u32
        fn counted${i}(output: u32) -> f32 {
            return f32(max(tap_at${i}(output, p.counted_to${i}) - tap_at${i}(output, p.counted_from${i}), 1u));
        }
    #end
#end
