// onnxruntime-web's InferenceSession, with `generate` and `profile`.
import { Decoder } from "./decoder.ts";
import type { FileSource } from "./download.ts";
import { WgnnError } from "./error.ts";
import type { FileOptions } from "./files.ts";
import { type LayerTime, Model, type Outputs, type Port } from "./model.ts";
import { Tensor, type TensorType } from "./tensor.ts";

export type OutputLocation = "cpu" | "gpu-buffer";

export interface SessionOptions extends FileOptions {
  /** Models always run on WebGPU. An entry may bring the application's own `device`. */
  executionProviders?: readonly (string | { name: string; device?: GPUDevice; [other: string]: unknown })[];
  /** For all outputs, or by name. */
  preferredOutputLocation?: OutputLocation | Readonly<Record<string, OutputLocation>>;
  /** "disabled" runs the graph as it is written. */
  graphOptimizationLevel?: "disabled" | "basic" | "extended" | "layout" | "all";
  /** What the GPU computes in. Inputs and outputs keep the model's types, which are also the default. */
  precision?: "f32" | "f16";
  /** Accepts inputs whose sizes differ from the fixed ones that the model declares. */
  any_size?: boolean;
  /** ONNX Runtime's other options are ignored. */
  [other: string]: unknown;
}

export interface ValueMetadata {
  readonly name: string;
  readonly isTensor: true;
  readonly type?: TensorType;
  readonly shape: readonly (number | string)[];
}

export type Feeds = Readonly<Record<string, Tensor>>;
/** The names of the outputs to compute, or for each the tensor that receives it or null. */
export type Fetches = readonly string[] | Readonly<Record<string, Tensor | null>>;
/** ONNX Runtime's are ignored. */
export type RunOptions = Readonly<Record<string, unknown>>;

export interface GenerateOptions {
  maxTokens?: number;
  /** The default, 0, takes the likeliest token. */
  temperature?: number;
  topK?: number;
  topP?: number;
  seed?: number | bigint;
  /** Generation ends before any of these tokens. */
  stop?: number | Iterable<number>;
  /** Whatever else the model takes, such as encoder_hidden_states. */
  inputs?: Feeds;
}

const PRECISIONS = [undefined, "f32", "f16"];

function portNamed(ports: Map<string, Port>, name: string, kind: string): Port {
  const port = ports.get(name);
  if (port) return port;
  throw new WgnnError(
    "invalid",
    `the model has no ${kind} '${name}'; it has ${[...ports.keys()].slice(0, 20).join(", ")}`,
  );
}

function metadataOf(ports: Port[]): ValueMetadata[] {
  return ports.map(({ name, type, shape = [] }) => ({ name, isTensor: true, type, shape }));
}

function copyInto(target: Tensor, result: Tensor, name: string): Tensor {
  const [wanted, got] = [target, result].map(({ type, dims }) => `${type} [${dims}]`);
  if (wanted !== got) throw new WgnnError("invalid", `output '${name}' is ${got}, but its tensor is ${wanted}`);
  const { buffer, byteOffset, byteLength } = target.data;
  new Uint8Array(buffer, byteOffset, byteLength).set(new Uint8Array(result.data.buffer));
  return target;
}

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly ValueMetadata[];
  readonly outputMetadata: readonly ValueMetadata[];
  readonly #inputs: Map<string, Port>;
  readonly #outputs: Map<string, Port>;
  readonly #onDevice = new Set<Port>();
  #model?: Model;
  #decoder?: Decoder;

  private constructor(model: Model) {
    this.#model = model;
    this.#inputs = new Map(model.inputs.map((port) => [port.name, port]));
    this.#outputs = new Map(model.outputs.map((port) => [port.name, port]));
    this.inputMetadata = metadataOf(model.inputs.filter((port) => !port.optional));
    this.outputMetadata = metadataOf(model.outputs);
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  static create(model: FileSource, options?: SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: SessionOptions,
  ): Promise<InferenceSession>;
  static async create(source: FileSource, ...rest: (number | SessionOptions | undefined)[]): Promise<InferenceSession> {
    const [offset, length] = rest.filter((argument) => typeof argument === "number");
    if (offset !== undefined) source = new Uint8Array(source as ArrayBuffer, offset, length);
    const options = rest.find((argument) => typeof argument === "object") ?? {};
    const precision = PRECISIONS.indexOf(options.precision);
    if (precision < 0) throw new TypeError(`the precision is '${options.precision}'; it has to be f32 or f16`);
    const device = options.executionProviders?.map((given) => typeof given === "object" ? given.device : undefined)
      .find(Boolean);
    const rewrites = options.graphOptimizationLevel !== "disabled";
    const session = new InferenceSession(await Model.load(source, { ...options, device, precision, rewrites }));
    try {
      session.#placeOutputs(options.preferredOutputLocation ?? {});
    } catch (error) {
      await session.release();
      throw error;
    }
    return session;
  }

  #placeOutputs(preferred: NonNullable<SessionOptions["preferredOutputLocation"]>): void {
    const places = typeof preferred === "string"
      ? this.outputNames.map((name) => [name, preferred])
      : Object.entries(preferred);
    for (const [name, place] of places) {
      const port = portNamed(this.#outputs, name, "output");
      if (place === "gpu-buffer") this.#onDevice.add(port);
      else if (place !== "cpu") {
        throw new TypeError(`an output's location is '${place}'; it has to be cpu or gpu-buffer`);
      }
    }
  }

  get #loaded(): Model {
    if (!this.#model) throw new WgnnError("invalid", "the session has been released");
    return this.#model;
  }

  #byPort(feeds: Feeds): Map<Port, Tensor> {
    if (!feeds || typeof feeds !== "object" || Array.isArray(feeds) || feeds instanceof Tensor) {
      throw new TypeError("the inputs have to be an object with a Tensor for each name");
    }
    return new Map(
      Object.entries(feeds).map(([name, tensor]) => {
        if (!(tensor instanceof Tensor)) throw new TypeError(`input '${name}' is not a Tensor`);
        return [portNamed(this.#inputs, name, "input"), tensor];
      }),
    );
  }

  // As in ONNX Runtime, an object that names no output is taken for the options.
  #targets(fetches?: Fetches | RunOptions): Map<Port, Tensor | null> {
    const isTarget = ([name, value]: [string, unknown]) =>
      value instanceof Tensor || (value === null && this.#outputs.has(name));
    let entries = Array.isArray(fetches)
      ? fetches.map((name): [string, unknown] => [name, null])
      : Object.entries(fetches ?? {});
    if (Array.isArray(fetches) && !fetches.length) throw new TypeError("the list of outputs is empty");
    if (!Array.isArray(fetches) && !entries.some(isTarget)) entries = this.outputNames.map((name) => [name, null]);
    return new Map(
      entries.map((
        [name, value],
      ) => [portNamed(this.#outputs, name, "output"), value instanceof Tensor ? value : null]),
    );
  }

  /** Several runs may be in flight. Leave the inputs' data alone until the promise settles. */
  async run(feeds: Feeds, fetches?: Fetches | RunOptions, _options?: RunOptions): Promise<Record<string, Tensor>> {
    const model = this.#loaded, { instance } = model, inputs = this.#byPort(feeds), targets = this.#targets(fetches);
    const outputs: Outputs = new Map();
    for (const [port, target] of targets) {
      if (target?.location === "gpu-buffer") outputs.set(port, target);
      else outputs.set(port, !target && this.#onDevice.has(port) ? "gpu-buffer" : "cpu");
    }
    const run = await instance.inTurn(async () => {
      await this.#decoder?.end();
      return model.submit(inputs, outputs);
    });
    try {
      while (!await instance.inTurn(() => model.hasEnded(run))) await instance.gpu.progress();
      const results = await instance.inTurn(() => model.results(run, outputs.values()));
      return Object.fromEntries([...targets].map(([{ name }, target], i) => {
        return [name, target && target !== results[i] ? copyInto(target, results[i], name) : results[i]];
      }));
    } finally {
      await instance.inTurn(() => instance.free("wgnn_run_free", run));
    }
  }

  /**
   * The tokens that follow a prompt. The session keeps their KV cache, so a prompt that continues the last conversation
   * costs only its new tokens.
   */
  async *generate(prompt: Iterable<number | bigint>, options: GenerateOptions = {}): AsyncGenerator<number, void> {
    const { maxTokens = Infinity, temperature = 0, topK = 0, topP = 1, stop = [] } = options;
    if (typeof prompt === "string") {
      throw new TypeError("the prompt is text; a tokenizer has to turn it into numbers first");
    }
    const history = Array.from(prompt, Number),
      stops = new Set(typeof stop === "number" ? [stop] : Array.from(stop, Number));
    if (!history.length) throw new RangeError("the prompt is empty");
    const wrong = history.find((token) => !(Number.isInteger(token) && token >= 0 && token < 2 ** 31));
    if (wrong !== undefined) throw new RangeError(`the token ${wrong} is out of range`);
    if (!(temperature >= 0 && topK >= 0 && topP > 0 && topP <= 1)) {
      throw new RangeError(
        `temperature ${temperature}, topK ${topK}, topP ${topP}: none may be negative, and topP is in (0, 1]`,
      );
    }
    const seed = BigInt.asIntN(64, BigInt(options.seed ?? crypto.getRandomValues(new BigInt64Array(1))[0]));
    const sampling = { temperature, topK: Math.min(topK, 2 ** 31 - 1), topP, seed, step: 0 };
    const request = { history, sampling, inputs: this.#byPort(options.inputs ?? {}) };
    for (; sampling.step < maxTokens; sampling.step++) {
      const model = this.#loaded, decoder = this.#decoder ??= new Decoder(model);
      const token = await model.instance.inTurn(() => decoder.draw(request, sampling.step + 1 >= maxTokens));
      if (stops.has(token)) return;
      history.push(token);
      yield token;
    }
  }

  /** Repeats the last run with a GPU timestamp around each dispatch. */
  async profile(): Promise<LayerTime[]> {
    const model = this.#loaded;
    return await model.instance.inTurn(() => model.profile());
  }

  /** What the session holds in WebAssembly's heap, and in buffers on the GPU. */
  async memory(): Promise<{ heapBytes: number; gpuBytes: number }> {
    const model = this.#loaded;
    return await model.instance.inTurn(() => model.memory());
  }

  /** Runs in flight end as usual, and outputs on the GPU last until they are disposed of. */
  async release(): Promise<void> {
    const model = this.#model;
    this.#model = undefined;
    await model?.instance.inTurn(async () => {
      await this.#decoder?.end().catch(() => {});
      this.#decoder = undefined;
      await model.free();
    });
  }
}
