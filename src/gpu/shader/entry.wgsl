// The end of every shader: its entry point. It is WATCHED if it has the buffer of kernels/tensor/watch.wgsl.
@compute @workgroup_size(${THREADS})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) grid: vec3u,
        @builtin(local_invocation_index) thread: u32) {
#if SUBGROUP
    own_thread = thread;
#end
    #let START = SLICED ? "p.slice_start" : "0u", END = SLICED ? "p.slice_end" : ONE_WAY ? "p.launch" : "group_count()"
    let turn: u32 = id.y * grid.x + id.x;
    if (${START} + turn < ${END}) {
        #if ONE_WAY
            run(${START} + turn, thread);
        #else
            run(select(${START} + turn, ${END} - 1u - turn, p.launch >= BACKWARDS), thread);
        #end
        #if WATCHED
            report_overflow();
        #end
    }
}
