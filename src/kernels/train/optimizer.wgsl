// One step of AdamW if there is a second moment, and otherwise of SGD, on four weights in each thread.
#include kernels/tensor/functions
#include kernels/tensor/output NAME = "w"
#include kernels/tensor/input NAME = "dw"
#if HAS_first
    #include kernels/tensor/output NAME = "first"
#end
#if HAS_second
    #include kernels/tensor/output NAME = "second"
    #include kernels/tensor/input NAME = "counter"
#end
#if HAS_schedule
    #include kernels/tensor/input NAME = "schedule"
#end
#if HAS_gradient_scale
    #include kernels/tensor/input NAME = "gradient_scale"
#end
#param items: u32
#param learning_rate, weight_decay, beta1: f32

fn run(group: u32, thread: u32) {
    let item: u32 = group * ${THREADS}u + thread;
    if (item >= p.items) { return; }
    let lane: u32 = item * 4u;
    let rate: f32 = p.learning_rate ${HAS_schedule ? "* schedule_get(0u)" : ""};
    let weight: vec4f = w_load(0u, lane);
    let gradient: vec4f = dw_load(0u, lane) ${HAS_gradient_scale ? "* gradient_scale_get(0u)" : ""};
    #if HAS_second
        #param beta2, rest1, rest2, log_beta1, log_beta2, epsilon: f32
        let mean: vec4f = p.beta1 * first_load(0u, lane) + p.rest1 * gradient;
        let square: vec4f = p.beta2 * second_load(0u, lane) + p.rest2 * gradient * gradient;
        first_store(0u, lane, mean);
        second_store(0u, lane, square);
        // 1 - beta^t, without the cancellation of the first steps.
        let settled: vec4f = -exp_less_one(f32(max(counter_get(0u), 1i)) * vec4f(p.log_beta1, p.log_beta2, 0.0, 0.0));
        let direction: vec4f = mean / settled.x / (sqrt(square / settled.y) + p.epsilon) + p.weight_decay * weight;
    #else
        var direction: vec4f = gradient + p.weight_decay * weight;
        #if HAS_first
            let velocity: vec4f = p.beta1 * first_load(0u, lane) + direction;
            first_store(0u, lane, velocity);
            direction = ${NESTEROV ? "direction + p.beta1 * velocity" : "velocity"};
        #end
    #end
    w_store(0u, lane, weight - rate * direction);
}
