// Brings constant weights into the cache, a word of each 64 bytes, shared out among all the threads. The workgroups go
// along K in step, and would otherwise all wait for the memory at every step. The gain is up to 5% of a model.
#param prefetch_lines: u32
var<private> prefetched: u32 = 0u;

fn prefetch(group: u32, thread: u32) {
    #for i in 0..8
        let line${i}: u32 = (group + ${i}u * group_count()) * ${THREADS}u + thread;
        var word${i}: u32 = 0u;
        if (line${i} < p.prefetch_lines) { word${i} = b[line${i} * 4u].x; }
    #end
    prefetched = word0 | word1 | word2 | word3 | word4 | word5 | word6 | word7;
}

// Does nothing, but a compiler cannot know that, and so keeps the loads.
fn use_prefetched(thread: u32) {
    if ((prefetched & (p.launch >> 31u)) != 0u) { tile[thread] = tile[0]; }
}
