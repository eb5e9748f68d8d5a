// The decoding loop of a language model, for the inputs and outputs that exporters give it.
//
// The KV cache is the model's state, and stays on the GPU. Each token is drawn there too, and goes into the next step
// before the host has seen it, so that the GPU does not wait for the round trip.
import { WgnnError } from "./error.ts";
import type { Inputs, Model, Port, Sampling } from "./model.ts";
import { Tensor, TYPES } from "./tensor.ts";

/** One call of `generate`. */
export interface Request {
  /** The prompt, and the tokens that have been drawn. */
  history: number[];
  sampling: Omit<Sampling, "logits">;
  inputs: Map<Port, Tensor>;
}

function range(start: number, end: number): number[] {
  return Array.from({ length: end - start }, (_, i) => start + i);
}

function emptyCache({ name, type, shape }: Port): Tensor {
  if (!shape || !type) {
    throw new WgnnError("invalid", `the model declares no shape for '${name}'; give its empty value in inputs`);
  }
  const batchAxis = shape.slice(0, 2).findIndex((size) => typeof size === "string");
  const dims = shape.map((size, axis) => typeof size === "number" ? size : Number(axis === batchAxis));
  const { array } = TYPES[type];
  return new Tensor(
    type,
    new array(new ArrayBuffer(dims.reduce((size, dim) => size * dim, array.BYTES_PER_ELEMENT))),
    dims,
  );
}

/** The values and dims of the inputs that follow from the position, when `seen` tokens are cached out of `total`. */
const POSITIONAL: Record<string, (seen: number, total: number) => [number[], number[]]> = {
  attention_mask: (_, total) => [Array(total).fill(1), [1, total]],
  decoder_attention_mask: (_, total) => [Array(total).fill(1), [1, total]],
  position_ids: (seen, total) => [range(seen, total), [1, total - seen]],
  cache_position: (seen, total) => [range(seen, total), [total - seen]],
  write_indices: (seen) => [[seen], [1]],
  nonpad_kv_seqlen: (_, total) => [[total], [1]],
  use_cache_branch: (seen) => [[Number(seen > 0)], [1]],
};

/** Its methods have to be called in the instance's turn. */
export class Decoder {
  readonly #presents = new Map<Port, Port>();
  readonly #tokenInput: Port;
  readonly #logits: Port;
  #cached: number[] = []; // The tokens that are in the cache, or on their way there.
  #request?: Request; // That put them there.
  #ahead?: number; // The run that draws its next token.

  constructor(readonly model: Model) {
    const outputs = new Map(model.outputs.map((port) => [port.name, port]));
    for (const past of model.inputs) {
      const { name } = past, spellings = [name.replace("past_key_values", "present"), name.replace("past", "present")];
      const present = [...spellings, `updated_${name}`].find((spelling) => outputs.has(spelling));
      if (present) this.#presents.set(past, outputs.get(present)!);
    }
    if (!this.#presents.size) {
      throw new WgnnError(
        "invalid",
        "the model has no KV cache: no input such as past_key_values.0.key has an output present.0.key",
      );
    }
    const named = (name: string) => model.inputs.find((port) => port.name === name);
    const tokenInput = named("decoder_input_ids") ?? named("input_ids");
    if (!tokenInput) throw new WgnnError("invalid", "the model has no input 'input_ids'");
    this.#tokenInput = tokenInput;
    this.#logits = outputs.get("logits") ?? model.outputs[0];
  }

  #submit(request: Request, tokens: Tensor | number, seen: number, total: number, step: number): Promise<number> {
    const inputs: Inputs = new Map([[this.#tokenInput, tokens]]);
    for (const port of this.model.inputs) {
      const given = request.inputs.get(port);
      if (this.#presents.has(port)) {
        if (!seen) inputs.set(port, given ?? emptyCache(port));
      } else if (given) {
        inputs.set(port, given);
      } else if (Object.hasOwn(POSITIONAL, port.name)) {
        inputs.set(port, new Tensor(port.type ?? "int64", ...POSITIONAL[port.name](seen, total)));
      }
    }
    const sampling = { ...request.sampling, logits: this.#logits, step };
    return this.model.submit(inputs, new Map([[this.#logits, "gpu-buffer"]]), sampling);
  }

  async #dropAhead(): Promise<void> {
    const run = this.#ahead;
    if (!run) return;
    this.#ahead = undefined;
    await this.model.wait(run).catch(() => this.#cached = []);
    await this.model.instance.free("wgnn_run_free", run);
  }

  /** Submits the part of the history that is not in the cache. */
  async #catchUp(request: Request): Promise<number> {
    await this.#dropAhead();
    const { history } = request, before = this.#request;
    const sameInputs = before === request || !(before?.inputs.size || request.inputs.size);
    const continues = sameInputs && this.#cached.length < history.length &&
      this.#cached.every((token, i) => token === history[i]);
    const seen = continues ? this.#cached.length : 0;
    this.#request = request;
    if (!seen) { for (const [past, present] of this.#presents) await this.model.bindState(past, present); }
    const tokens = new Tensor(this.#tokenInput.type ?? "int64", history.slice(seen), [1, history.length - seen]);
    this.#cached = [...history];
    return this.#submit(request, tokens, seen, history.length, request.sampling.step);
  }

  async #workAhead(request: Request, run: number): Promise<void> {
    const { instance } = this.model, seen = this.#cached.length;
    let token = 0;
    try {
      token = await instance.make("wgnn_run_tensor", run, 0);
      this.#ahead = await this.#submit(request, token, seen, seen + 1, request.sampling.step + 1);
    } catch {
      // The error will come again, if that token is ever asked for.
    }
    await instance.free("wgnn_tensor_free", token);
  }

  /** Draws the token that follows the request's history. */
  async draw(request: Request, isLast: boolean): Promise<number> {
    let run = 0;
    try {
      run = (this.#request === request && this.#ahead) || await this.#catchUp(request);
      this.#ahead = undefined;
      if (!isLast && this.#tokenInput.type === "int64") await this.#workAhead(request, run);
      await this.model.wait(run);
      const [drawn] = await this.model.results(run, ["cpu"]), token = Number(drawn.data[0]);
      if (this.#ahead) this.#cached.push(token);
      return token;
    } catch (error) {
      await this.#dropAhead();
      this.#cached = [];
      throw error;
    } finally {
      await this.model.instance.free("wgnn_run_free", run);
    }
  }

  /** Drops the cache, and leaves the model as it was loaded. */
  async end(): Promise<void> {
    if (!this.#request) return;
    await this.#dropAhead();
    this.#cached = [];
    this.#request = undefined;
    for (const past of this.#presents.keys()) await this.model.bindState(past);
  }
}
