// The browser's half of the back end: the WebGPU calls that src/gpu/browser/browser.c imports.
//
// WebGPU reports errors late. Whatever one stretch of C does is therefore put in error scopes, which `flush` closes
// before the event loop runs again, and submissions count as ended only once their scopes have come back empty. Such an
// error could belong to any run in flight, so it ends the session as a lost device does. What an application can
// recover from is waited for on the spot: a large buffer, a buffer of its own, and compiling.
import { explain, factsOf, lossOf, nameOf, promptly } from "./device.ts";
import { WgnnError } from "./error.ts";
import type { Heap } from "./heap.ts";

// WebGPU's constants, which do not exist in a browser without it.
export const MAP_READ = 1;
const COPY_SRC = 4, COPY_DST = 8, UNIFORM = 64, STORAGE = 128, QUERY_RESOLVE = 512, COMPUTE = 4;
export const TENSOR_USAGE = STORAGE | UNIFORM | COPY_SRC | COPY_DST, DOWNLOAD_USAGE = MAP_READ | COPY_DST;

const FILTERS: GPUErrorFilter[] = ["validation", "out-of-memory", "internal"];
const LARGE_BUFFER_BYTES = 1 << 20, QUERIES_IN_A_SET = 4096;
// The kernels keep a subgroup's threads together, but by conditions that WGSL's analysis cannot follow.
export const SUBGROUP_DIRECTIVES = "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n";

interface Owned {
  /** What has to be destroyed with it. */
  owns: { destroy(): void }[];
  /** How many hold its handle beside the first. */
  borrowers?: number;
}

interface Buffer extends Owned {
  buffer: GPUBuffer;
  mappedBytes?: number;
}

interface Pipeline extends Owned {
  layout: GPUBindGroupLayout;
  pipeline?: GPUComputePipeline;
}

interface Program extends Owned {
  timed: boolean;
  dispatches: { pipeline: GPUComputePipeline; group: GPUBindGroup; x: number; y: number }[];
  timer?: { sets: GPUQuerySet[]; resolved: GPUBuffer; ticks: GPUBuffer };
}

export class Gpu {
  readonly #objects = new Map<number, Owned>();
  readonly #handles = new WeakMap<GPUBuffer, number>();
  readonly #layouts = new Map<string, [GPUBindGroupLayout, GPUPipelineLayout]>();
  readonly #loss: { error?: WgnnError };
  readonly #inFlight: Promise<void>[] = []; // One for each flush, the oldest first.
  #lastHandle = 0;
  #failure?: WgnnError;
  #scoped = false;
  #encoder?: GPUCommandEncoder;
  #mappings: Promise<unknown>[] = [];
  #compiling: Promise<unknown>[] = [];
  #submitted = 0;
  #flushed = 0;
  #finished = 0;

  constructor(readonly device: GPUDevice, readonly heap: Heap) {
    this.#loss = lossOf(device);
  }

  #add<T extends Owned>(object: T): number {
    this.#objects.set(++this.#lastHandle, object);
    return this.#lastHandle;
  }

  #addBuffer(buffer: GPUBuffer, owns: GPUBuffer[]): number {
    this.#handles.set(buffer, this.#add<Buffer>({ buffer, owns }));
    return this.#lastHandle;
  }

  #get<T extends Owned>(handle: number): T {
    return this.#objects.get(handle) as T;
  }

  /** The device, inside the error scopes. */
  get #guarded(): GPUDevice {
    if (!this.#scoped) FILTERS.forEach((filter) => this.device.pushErrorScope(filter));
    this.#scoped = true;
    return this.device;
  }

  #checkAlive(): void {
    const error = this.#loss.error ?? this.#failure;
    if (error) throw error;
  }

  /** Comes after each stretch of C. */
  flush(): void {
    if (!this.#scoped) return;
    this.#scoped = false;
    const scopes = FILTERS.map(() =>
      this.device.popErrorScope().then((error) => {
        if (error) throw error;
      })
    );
    const submitted = this.#submitted;
    const work = submitted > this.#flushed ? this.device.queue.onSubmittedWorkDone() : undefined;
    this.#flushed = submitted;
    const outcome = Promise.all([this.#inFlight.at(-1), Promise.all(scopes), work, ...this.#mappings.splice(0)]);
    this.#inFlight.push(
      outcome.then(() => {
        if (!this.#failure) this.#finished = submitted;
      }, async (cause) => {
        const { message } = await explain(this.device, "running", cause);
        this.#failure ??= new WgnnError("device-lost", message);
      }).finally(() => void this.#inFlight.shift()),
    );
  }

  /** Resolves when polling again may tell something new. */
  async progress(): Promise<void> {
    if (this.#inFlight.length) await promptly(this.device, this.#inFlight[0]);
  }

  /** Frees everything, for a C side that never will. */
  abandon(): void {
    this.flush();
    for (const object of this.#objects.values()) object.owns.forEach((part) => part.destroy());
  }

  bufferOf(handle: number): GPUBuffer {
    return this.#get<Buffer>(handle).buffer;
  }

  /** A handle for an application's buffer. C tells by the handle that two tensors share their memory. */
  borrow(buffer: GPUBuffer): number {
    const handle = this.#handles.get(buffer) ?? 0, known = this.#objects.get(handle);
    if (!known) return this.#addBuffer(buffer, []);
    known.borrowers = (known.borrowers ?? 0) + 1;
    return handle;
  }

  /** Tries an application's buffers, which may have been destroyed or mapped, or belong to another device. */
  async checkBuffers(buffers: GPUBuffer[]): Promise<void> {
    const device = this.device;
    device.pushErrorScope("validation");
    const encoder = device.createCommandEncoder(), pass = encoder.beginComputePass();
    const layout = device.createBindGroupLayout({
      entries: [{ binding: 0, visibility: COMPUTE, buffer: { type: "storage" } }],
    });
    for (const buffer of buffers) {
      pass.setBindGroup(
        0,
        device.createBindGroup({ layout, entries: [{ binding: 0, resource: { buffer, size: 4 } }] }),
      );
    }
    pass.end();
    device.queue.submit([encoder.finish()]);
    const error = await device.popErrorScope().catch(() => null);
    if (error) throw new WgnnError("invalid", `a tensor's GPUBuffer cannot be used: ${error.message}`);
  }

  // The rest are the imports.

  describe(facts: number, name: number, driver: number, room: number): void {
    const values = factsOf(this.device);
    this.heap.doubles(facts, values.length).set(values);
    this.heap.setText(name, room, nameOf(this.device));
    // Names the cache's entries, which only hold for a device with the same features.
    this.heap.setText(driver, room, `WebGPU ${values}`);
  }

  waitPoll(submission: number, block: number, finished: number): void | Promise<void> {
    this.#checkAlive();
    this.heap.doubles(finished, 1)[0] = this.#finished;
    if (!block || this.#finished >= submission) return;
    this.flush();
    return this.progress().then(() => this.waitPoll(submission, block, finished));
  }

  waitBuffer(size: number, download: number, out: number): void | Promise<void> {
    this.#checkAlive();
    const device = this.#guarded, large = size >= LARGE_BUFFER_BYTES;
    if (large) device.pushErrorScope("out-of-memory");
    const buffer = device.createBuffer({ size, usage: download ? DOWNLOAD_USAGE : TENSOR_USAGE });
    this.heap.words(out, 1)[0] = this.#addBuffer(buffer, [buffer]);
    if (!large) return;
    return device.popErrorScope().catch(() => null).then((error) => {
      if (error) throw new WgnnError("out-of-memory", `out of device memory for a buffer of ${size} bytes`);
    });
  }

  sizeOf(handle: number): number {
    return this.bufferOf(handle).size;
  }

  free(handle: number): void {
    const object = this.#objects.get(handle);
    if (object?.borrowers) {
      object.borrowers--;
    } else {
      object?.owns.forEach((part) => part.destroy());
      this.#objects.delete(handle);
    }
  }

  #copyable(handle: number, usage: typeof COPY_SRC | typeof COPY_DST): GPUBuffer {
    const buffer = this.bufferOf(handle);
    if (buffer.usage & usage) return buffer;
    this.#encoder = undefined;
    const name = usage === COPY_SRC ? "COPY_SRC" : "COPY_DST";
    throw new WgnnError("invalid", `a tensor's GPUBuffer was not created with GPUBufferUsage.${name}`);
  }

  write(to: number, offset: number, data: number, bytes: number): void {
    this.#checkAlive();
    this.#guarded.queue.writeBuffer(this.#copyable(to, COPY_DST), offset, this.heap.bytes(data, bytes));
  }

  copy(from: number, fromOffset: number, to: number, toOffset: number, bytes: number): void {
    const source = this.#copyable(from, COPY_SRC), target = this.#copyable(to, COPY_DST);
    (this.#encoder ??= this.#guarded.createCommandEncoder())
      .copyBufferToBuffer(source, fromOffset, target, toOffset, bytes);
  }

  // A download is mapped from the end of one copy until the next.
  submitCopies(download: number, bytes: number): void {
    const encoder = this.#encoder, staging = download ? this.#get<Buffer>(download) : undefined;
    this.#encoder = undefined;
    this.#checkAlive();
    if (staging?.mappedBytes) staging.buffer.unmap();
    this.#guarded.queue.submit(encoder ? [encoder.finish()] : []);
    this.#submitted++;
    if (!staging) return;
    staging.mappedBytes = bytes;
    this.#mappings.push(staging.buffer.mapAsync(MAP_READ, 0, bytes));
  }

  #mapped(buffer: GPUBuffer, bytes: number): ArrayBuffer {
    this.#checkAlive();
    if (buffer.mapState !== "mapped") throw new WgnnError("device-lost", "the GPU was lost: its buffers are gone");
    return buffer.getMappedRange(0, bytes);
  }

  read(download: number, to: number): void {
    const { buffer, mappedBytes = 0 } = this.#get<Buffer>(download);
    this.heap.bytes(to, mappedBytes).set(new Uint8Array(this.#mapped(buffer, mappedBytes)));
  }

  // An automatic layout would leave out the bindings that a shader does not use.
  #layoutsFor(buffers: number, writable: number): [GPUBindGroupLayout, GPUPipelineLayout] {
    const key = `${buffers} ${writable}`;
    if (!this.#layouts.has(key)) {
      const entries = Array.from({ length: buffers + 1 }, (_, binding): GPUBindGroupLayoutEntry => {
        const storage = writable >> binding - 1 & 1 ? "storage" : "read-only-storage";
        return { binding, visibility: COMPUTE, buffer: { type: binding ? storage : "uniform" } };
      });
      const group = this.#guarded.createBindGroupLayout({ entries });
      this.#layouts.set(key, [group, this.#guarded.createPipelineLayout({ bindGroupLayouts: [group] })]);
    }
    return this.#layouts.get(key)!;
  }

  compile(name: number, source: number, buffers: number, writable: number, usesSubgroups: number): number {
    const device = this.#guarded, label = this.heap.text(name), [group, layout] = this.#layoutsFor(buffers, writable);
    const code = (usesSubgroups ? SUBGROUP_DIRECTIVES : "") + this.heap.text(source);
    const made: Pipeline = { layout: group, owns: [] };
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ label, code });
    const refusal = device.popErrorScope().catch(() => null);
    this.#compiling.push(
      device.createComputePipelineAsync({ label, layout, compute: { module, entryPoint: "main" } }).then(
        (pipeline) => made.pipeline = pipeline,
        async (error) => Promise.reject(await explain(device, `compiling ${label}`, await refusal ?? error)),
      ),
    );
    return this.#add(made);
  }

  async waitCompiled(): Promise<void> {
    await Promise.all(this.#compiling.splice(0));
  }

  program(timed: number): number {
    return this.#add<Program>({ timed: Boolean(timed), dispatches: [], owns: [] });
  }

  dispatch(program: number, pipelineHandle: number, at: number, count: number, x: number, y: number): void {
    const { layout, pipeline } = this.#get<Pipeline>(pipelineHandle), ranges = this.heap.doubles(at, 3 * count);
    const entries = Array.from({ length: count }, (_, binding) => {
      const [handle, offset, size] = ranges.subarray(3 * binding);
      return { binding, resource: { buffer: this.bufferOf(handle), offset, size } };
    });
    const group = this.#guarded.createBindGroup({ layout, entries });
    this.#get<Program>(program).dispatches.push({ pipeline: pipeline!, group, x, y });
  }

  #encodePass(encoder: GPUCommandEncoder, dispatches: Program["dispatches"], how?: GPUComputePassDescriptor): void {
    const pass = encoder.beginComputePass(how);
    for (const { pipeline, group, x, y } of dispatches) {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(x, y);
    }
    pass.end();
  }

  #createTimer(program: Program): NonNullable<Program["timer"]> {
    const device = this.#guarded, queries = 2 * program.dispatches.length;
    const sets = Array.from({ length: Math.ceil(queries / QUERIES_IN_A_SET) }, (_, i) => {
      return device.createQuerySet({
        type: "timestamp",
        count: Math.min(queries - i * QUERIES_IN_A_SET, QUERIES_IN_A_SET),
      });
    });
    const resolved = device.createBuffer({ size: 8 * queries, usage: QUERY_RESOLVE | COPY_SRC });
    const ticks = device.createBuffer({ size: 8 * queries, usage: DOWNLOAD_USAGE });
    program.owns.push(...sets, resolved, ticks);
    return { sets, resolved, ticks };
  }

  // Timestamps are written only at the two ends of a pass, so each dispatch gets its own.
  #encodeTimed(encoder: GPUCommandEncoder, program: Program): void {
    const { sets, resolved, ticks } = program.timer ??= this.#createTimer(program);
    program.dispatches.forEach((dispatch, i) => {
      const querySet = sets[Math.floor(2 * i / QUERIES_IN_A_SET)], query = 2 * i % QUERIES_IN_A_SET;
      const timestampWrites = { querySet, beginningOfPassWriteIndex: query, endOfPassWriteIndex: query + 1 };
      this.#encodePass(encoder, [dispatch], { timestampWrites });
    });
    sets.forEach((set, i) => encoder.resolveQuerySet(set, 0, set.count, resolved, 8 * i * QUERIES_IN_A_SET));
    encoder.copyBufferToBuffer(resolved, 0, ticks, 0, ticks.size);
  }

  submitProgram(handle: number): void {
    this.#checkAlive();
    const program = this.#get<Program>(handle), encoder = this.#guarded.createCommandEncoder();
    if (program.timed) this.#encodeTimed(encoder, program);
    else this.#encodePass(encoder, program.dispatches);
    this.#guarded.queue.submit([encoder.finish()]);
    this.#submitted++;
    if (program.timer) this.#mappings.push(program.timer.ticks.mapAsync(MAP_READ));
  }

  times(handle: number, at: number): void {
    const buffer = this.#get<Program>(handle).timer!.ticks,
      ticks = new BigInt64Array(this.#mapped(buffer, buffer.size));
    const ms = this.heap.doubles(at, ticks.length / 2);
    ms.forEach((_, i) => ms[i] = Math.max(Number(ticks[2 * i + 1] - ticks[2 * i]), 0) / 1e6);
    buffer.unmap();
  }
}
