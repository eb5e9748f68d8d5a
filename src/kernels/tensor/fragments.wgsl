// Fragments, after wgnn_launch_fragments. If their layout is known (wgnn_fragment_layout), SHARING lanes share a row. A
// lane then holds LANE_ROWS rows, ROW_STEP apart, and of each row LANE_COLUMNS columns, in runs of LANE_RUN that start 8
// apart. Slot s of a sum is its element SUM_AT<s>.
const FRAGMENT_M: u32 = ${FM}u;
const FRAGMENT_N: u32 = ${FN}u;
const FRAGMENT_K: u32 = ${FK}u;

#if SHARING
    fn lane_row() -> u32 { return subgroup_lane() / ${SHARING}u; }
    fn lane_in_row() -> u32 { return subgroup_lane() % ${SHARING}u; }

    // An operand from this lane's slots, as eight f16.
    #for i in 0..2
        #let TYPE = i ? "fragment_b" : "fragment_a", AT = i ? "B_AT" : "A_AT"
        fn make_${TYPE}(slots: vec4u) -> ${TYPE} {
            var f: ${TYPE};
            #for pair in 0..4
                let pair${pair}: vec2h = bitcast<vec2h>(slots[${pair}]);
                f[${${AT}${2 * pair}}] = pair${pair}.x;
                f[${${AT}${2 * pair + 1}}] = pair${pair}.y;
            #end
            return f;
        }
    #end
#end
