// A wgnn_model and its runs, in terms of JavaScript's tensors. All but `load` have to be called in the instance's turn.
import type { FileSource } from "./download.ts";
import { env } from "./env.ts";
import { WgnnError } from "./error.ts";
import { type FileOptions, Files } from "./files.ts";
import { Gpu } from "./gpu.ts";
import { Heap } from "./heap.ts";
import { Instance, wasmModule } from "./instance.ts";
import { DeviceOutput } from "./output.ts";
import { Tensor, type TensorType, typeNumbered, TYPES } from "./tensor.ts";

export interface Port {
  name: string;
  type?: TensorType;
  /** A size that is not fixed is its name, which may be empty. */
  shape?: (number | string)[];
  optional: boolean;
  /** The name in the heap, where it need not be UTF-8. */
  nameAt: number;
}

export interface LayerTime {
  layer: string;
  kernel: string;
  ms: number;
  /** The least work that the layer has to do. */
  flops: number;
  bytes: number;
}

export interface Sampling {
  logits: Port;
  temperature: number;
  topK: number;
  topP: number;
  step: number;
  seed: bigint;
}

/** A tensor, or a wgnn_tensor. */
export type Inputs = Map<Port, Tensor | number>;
/** Where each output is wanted. A tensor is on the GPU. */
export type Outputs = Map<Port, "cpu" | "gpu-buffer" | Tensor>;

const ARRAY_BYTES = 80, MOST_AXES = 8, KEPT_IMPORTS = 32;
const COUNTER_BYTES = 0;

export class Model {
  readonly inputs: Port[];
  readonly outputs: Port[];
  // Applications' buffers, the least recently used first. Their commands stay recorded for as long as they are here.
  readonly #imports = new Map<GPUBuffer, { form: string; tensor: number }>();
  readonly #retired: number[] = [];

  private constructor(readonly instance: Instance, readonly device: number, readonly handle: number) {
    this.inputs = this.#rows("wgnn_model_input", (at) => this.#port(at));
    this.outputs = this.#rows("wgnn_model_output", (at) => this.#port(at));
  }

  static async load(
    source: FileSource,
    options: FileOptions & { device?: GPUDevice; precision: number; rewrites: boolean; any_size?: boolean },
  ): Promise<Model> {
    const heap = new Heap(), files = new Files(heap, options);
    const gpu = new Gpu(options.device ?? await env.webgpu.device, heap), instance = new Instance(heap, gpu);
    const [path] = await Promise.all([
      files.addModel(source),
      wasmModule().then((wasm) => instance.start(wasm, files)),
    ]);
    const device = await instance.make("web_open");
    try {
      return await instance.withMemory(async (allocate) => {
        const room = 3 * path.length + 1, at = allocate(room);
        heap.setText(at, room, path);
        return new Model(
          instance,
          device,
          await instance.make("web_load", device, at, options.precision, !options.rewrites, Boolean(options.any_size)),
        );
      });
    } finally {
      files.endLoading();
      await instance.free("wgnn_device_close", device); // The model keeps it open.
    }
  }

  #rows<T>(getter: string, read: (at: number) => T): T[] {
    const rows = [];
    for (let at; (at = this.instance.exports[getter](this.handle, rows.length));) rows.push(read(at));
    return rows;
  }

  #dims(at: number, rank: number): number[] {
    return Array.from(new BigInt64Array(this.instance.heap.memory.buffer, at + 16, rank), Number);
  }

  #port(at: number): Port {
    const { heap } = this.instance, words = heap.words(at, 29), [nameAt, type, rank] = words;
    const named = (size: number, axis: number) =>
      size >= 0 ? size : words[20 + axis] ? heap.text(words[20 + axis]) : "";
    const shape = rank <= MOST_AXES ? this.#dims(at, rank).map(named) : undefined;
    return { name: heap.text(nameAt), type: typeNumbered(type), shape, optional: words[28] > 0, nameAt };
  }

  #writeArray(at: number, port: Port, tensor: Tensor, data: number): void {
    const { heap } = this.instance, { type, dims } = tensor;
    if (dims.length > MOST_AXES) {
      throw new WgnnError("unsupported", `'${port.name}' has ${dims.length} axes, over the limit of ${MOST_AXES}`);
    }
    heap.words(at, 4).set([port.nameAt, data, TYPES[type].number, dims.length]);
    new BigInt64Array(heap.memory.buffer, at + 16, MOST_AXES).fill(0n).set(dims.map(BigInt));
  }

  #ownTensor(tensor: Tensor): number | undefined {
    const data = Tensor.gpuDataOf(tensor);
    return data instanceof DeviceOutput && data.instance === this.instance && data.isCurrent ? data.handle : undefined;
  }

  async #import(port: Port, tensor: Tensor, scratch: number): Promise<number> {
    const buffer = tensor.gpuBuffer, form = `${tensor.type} ${tensor.dims}`;
    let known = this.#imports.get(buffer);
    if (known?.form !== form) {
      this.#writeArray(scratch, port, tensor, 0);
      const made = await this.instance.make("web_import", this.device, scratch, this.instance.gpu.borrow(buffer));
      if (known) this.#retired.push(known.tensor);
      known = { form, tensor: made };
    }
    this.#imports.delete(buffer);
    this.#imports.set(buffer, known);
    return known.tensor;
  }

  async #trimImports(most: number): Promise<void> {
    for (const [buffer, { tensor }] of this.#imports) {
      if (this.#imports.size <= most) break;
      this.#imports.delete(buffer);
      this.#retired.push(tensor);
    }
    for (const tensor of this.#retired.splice(0)) await this.instance.free("wgnn_tensor_free", tensor);
  }

  /** Gives a wgnn_run. */
  submit(inputs: Inputs, outputs: Outputs, sampling?: Sampling): Promise<number> {
    const { instance } = this, { heap } = instance;
    return instance.withMemory(async (allocate) => {
      const foreign = [...inputs.values(), ...outputs.values()].filter((value): value is Tensor =>
        value instanceof Tensor && value.location === "gpu-buffer" && !this.#ownTensor(value)
      );
      await this.#trimImports(Math.max(KEPT_IMPORTS, foreign.length));
      if (foreign.length) await instance.gpu.checkBuffers(foreign.map((tensor) => tensor.gpuBuffer));
      const scratch = allocate(ARRAY_BYTES), arrays = allocate(ARRAY_BYTES * inputs.size);
      const onDevice = async (port: Port, tensor: Tensor) =>
        this.#ownTensor(tensor) ?? await this.#import(port, tensor, scratch);

      const tensorRows: number[] = [], outputRows: number[] = [];
      let arrayCount = 0;
      for (const [port, value] of inputs) {
        if (typeof value === "number") tensorRows.push(port.nameAt, value);
        else if (value.location === "gpu-buffer") tensorRows.push(port.nameAt, await onDevice(port, value));
        else {
          const { buffer, byteOffset, byteLength } = value.data;
          if (value.data.length !== value.size) {
            throw new TypeError(`the data of '${port.name}' has been detached or resized`);
          }
          const data = allocate(byteLength);
          if (byteLength) heap.bytes(data, byteLength).set(new Uint8Array(buffer, byteOffset, byteLength));
          this.#writeArray(arrays + ARRAY_BYTES * arrayCount++, port, value, data);
        }
      }
      for (const [port, place] of outputs) {
        const tensor = place instanceof Tensor ? await onDevice(port, place) : 0;
        outputRows.push(port.nameAt, tensor, Number(place === "gpu-buffer"), 0);
      }
      const [tensorsAt, outputsAt] = [tensorRows, outputRows].map((words) => {
        const at = allocate(4 * words.length);
        heap.words(at, words.length).set(words);
        return at;
      });
      const { logits, temperature = 0, topK = 0, topP = 0, step = 0, seed = 0n } = sampling ?? {};
      const lists = [arrays, arrayCount, tensorsAt, tensorRows.length / 2, outputsAt, outputs.size];
      return await instance.make(
        "web_submit",
        this.handle,
        ...lists,
        logits?.nameAt ?? 0,
        temperature,
        topK,
        topP,
        step,
        seed,
      );
    });
  }

  /** Moves a run on without waiting. Throws if it has failed. */
  async hasEnded(run: number): Promise<boolean> {
    return Boolean(await this.instance.make("wgnn_run_poll", run, 0));
  }

  /** Waits without giving up the turn. */
  async wait(run: number): Promise<void> {
    while (!await this.hasEnded(run)) await this.instance.gpu.progress();
  }

  /** Of a run that has ended: a tensor for each of `places`. */
  async results(run: number, places: Iterable<"cpu" | "gpu-buffer" | Tensor>): Promise<Tensor[]> {
    const { instance } = this, { heap } = instance, list = await instance.make("wgnn_run_arrays", run);
    const made: Tensor[] = [], results: Tensor[] = [];
    try {
      for (const place of places) {
        const at = instance.exports.wgnn_arrays_get(list, results.length), [, data, number, rank] = heap.words(at, 4);
        const type = typeNumbered(number)!, dims = this.#dims(at, rank), { array } = TYPES[type];
        if (place === "gpu-buffer") {
          const output = new DeviceOutput(instance, await instance.make("web_output", run, results.length), type);
          made.push(new Tensor(type, undefined, dims, output));
        } else if (place === "cpu") {
          const bytes = dims.reduce((size, dim) => size * dim, array.BYTES_PER_ELEMENT);
          made.push(new Tensor(type, new array(heap.bytes(data, bytes).slice().buffer), dims));
        }
        results.push(place instanceof Tensor ? place : made.at(-1)!);
      }
      return results;
    } catch (error) {
      made.forEach((tensor) => tensor.dispose());
      throw error;
    } finally {
      await instance.free("wgnn_arrays_free", list);
    }
  }

  /** With no output, the input is an ordinary one again. */
  bindState(input: Port, output?: Port): Promise<void> {
    return this.instance.check("wgnn_model_bind_state", this.handle, input.nameAt, output?.nameAt ?? 0);
  }

  async profile(): Promise<LayerTime[]> {
    const { heap } = this.instance;
    await this.instance.check("wgnn_model_profile", this.handle);
    return this.#rows("wgnn_model_timing", (at) => {
      const [layer, kernel] = Array.from(heap.words(at, 2), (text) => heap.text(text));
      const [ms, flops, bytes] = heap.doubles(at + 8, 3);
      return { layer, kernel, ms, flops, bytes };
    });
  }

  async memory(): Promise<{ heapBytes: number; gpuBytes: number }> {
    const heapBytes = await this.instance.call("web_heap_in_use");
    return { heapBytes, gpuBytes: Number(await this.instance.call("wgnn_device_counter", this.device, COUNTER_BYTES)) };
  }

  async free(): Promise<void> {
    await this.#trimImports(0);
    await this.instance.free("wgnn_model_free", this.handle);
  }
}
