// One instance of wgnn.wasm, and calling into it.
//
// Each session has its own, so its heap goes back to the browser with it, and it never waits for another's call.
// The C code is written to block. Where an import returns a promise, Asyncify unwinds the C stack into a buffer, and
// rewinds it once the promise has settled. One call can be suspended at a time, so callers take turns.
import { env } from "./env.ts";
import { CODES, messageOf, WgnnError } from "./error.ts";
import type { Files } from "./files.ts";
import type { Gpu } from "./gpu.ts";
import type { Heap } from "./heap.ts";

type Argument = number | bigint | boolean;
type Import = (...args: number[]) => unknown;

const UNWINDING = 1, REWINDING = 2;
const ERROR_BYTES = 1024, SUSPENDED_STACK_BYTES = 1 << 20;

let compiled: Promise<WebAssembly.Module> | undefined;

async function compile(): Promise<WebAssembly.Module> {
  const paths = env.wasm.wasmPaths;
  const given = typeof paths === "string" ? `${paths.replace(/\/$/, "")}/wgnn.wasm` : paths?.wasm;
  const url = given ?? new URL("./wgnn.wasm", import.meta.url);
  try {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return await WebAssembly.compile(await response.arrayBuffer());
  } catch (cause) {
    compiled = undefined;
    throw new WgnnError("io", `cannot load ${url}: ${messageOf(cause)}`, { cause });
  }
}

/** The same for every session. */
export function wasmModule(): Promise<WebAssembly.Module> {
  return compiled ??= compile();
}

export class Instance {
  /** Calls these directly only if they never suspend. */
  exports!: Record<string, (...args: Argument[]) => number>;
  #turn: Promise<unknown> = Promise.resolve();
  #awaited?: Promise<unknown>;
  #answer: unknown;
  #crash?: WgnnError;
  #stack = 0;
  #error = 0;
  #out = 0;

  constructor(readonly heap: Heap, readonly gpu: Gpu) {}

  async start(module: WebAssembly.Module, files: Files): Promise<void> {
    const time = {
      seconds: () => performance.now() / 1e3,
      waitSleep: (seconds: number) => new Promise((resolve) => setTimeout(resolve, 1e3 * seconds)),
    };
    const libc = {
      emscripten_notify_memory_growth: () => {},
      environ_get: () => 0,
      environ_sizes_get: (count: number, size: number) =>
        this.heap.words(count, 1)[0] = this.heap.words(size, 1)[0] = 0,
    };
    const hosts: Record<string, object> = { gpu: this.gpu, files, time };
    const imports: Record<string, Record<string, Import>> = {};
    for (const { module: from, name } of WebAssembly.Module.imports(module)) {
      const host = (hosts[from] ?? libc) as Record<string, Import>;
      (imports[from] ??= {})[name] = this.#suspending(host[name].bind(host));
    }
    const { exports } = await WebAssembly.instantiate(module, imports);
    this.exports = exports as typeof this.exports;
    this.heap.memory = exports.memory as WebAssembly.Memory;
    this.exports._initialize();
    this.#stack = this.allocate(SUSPENDED_STACK_BYTES);
    this.#error = this.allocate(ERROR_BYTES);
    this.#out = this.allocate(4);
  }

  // An import that can fail gets a wgnn_error as its last argument, and here simply throws a WgnnError.
  #suspending(host: Import): Import {
    return (...args) => {
      if (this.exports?.asyncify_get_state() === REWINDING) {
        this.exports.asyncify_stop_rewind();
        return this.#answer;
      }
      try {
        const result = host(...args);
        if (!(result instanceof Promise)) return result;
        this.#awaited = result.catch((error) => this.#report(error, args.at(-1)!));
      } catch (error) {
        return this.#report(error, args.at(-1)!);
      }
      this.heap.words(this.#stack, 2).set([this.#stack + 8, this.#stack + SUSPENDED_STACK_BYTES]);
      this.exports.asyncify_start_unwind(this.#stack);
    };
  }

  #report(error: unknown, at: number): number {
    if (!(error instanceof WgnnError)) throw error;
    const status = CODES.indexOf(error.code) + 1;
    if (at) {
      this.heap.words(at, 1)[0] = status;
      this.heap.setText(at + 4, ERROR_BYTES - 4, error.message);
    }
    return status;
  }

  /** Runs a job once those before it have ended. Only a job may use `call`, `check` and `make`. */
  inTurn<T>(job: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(job);
    this.#turn = result.then(() => {}, () => {});
    return result;
  }

  async call(name: string, ...args: Argument[]): Promise<number> {
    if (this.#crash) throw this.#crash;
    try {
      for (;;) {
        const result = this.exports[name](...args);
        this.gpu.flush();
        if (this.exports.asyncify_get_state() !== UNWINDING) return result;
        this.exports.asyncify_stop_unwind();
        this.#answer = await this.#awaited;
        this.exports.asyncify_start_rewind(this.#stack);
      }
    } catch (cause) { // The C code has been left in the middle of something.
      this.gpu.abandon();
      throw this.#crash = new WgnnError("internal", `the session has crashed: ${messageOf(cause)}`, { cause });
    }
  }

  /** For a function that frees. After a crash nothing is left to free. */
  async free(name: string, object: number): Promise<void> {
    if (!this.#crash) await this.call(name, object);
  }

  /** For a function that ends with a wgnn_error. */
  async check(name: string, ...args: Argument[]): Promise<void> {
    const status = await this.call(name, ...args, this.#error);
    if (status) throw new WgnnError(CODES[status - 1], this.heap.text(this.#error + 4));
  }

  /** For a function that ends with a place for its result and a wgnn_error. */
  async make(name: string, ...args: Argument[]): Promise<number> {
    await this.check(name, ...args, this.#out);
    return this.heap.words(this.#out, 1)[0];
  }

  allocate(bytes: number): number {
    if (this.#crash) throw this.#crash;
    const at = bytes < 2 ** 31 ? this.exports.wgnn_alloc_raw(bytes) : 0;
    if (!at) throw new WgnnError("out-of-memory", `WebAssembly's heap has no room for ${bytes} bytes`);
    return at;
  }

  /** Gives a job memory that lasts until it ends. */
  async withMemory<T>(job: (allocate: (bytes: number) => number) => Promise<T>): Promise<T> {
    const blocks: number[] = [];
    try {
      return await job((bytes) => blocks[blocks.push(this.allocate(bytes)) - 1]);
    } finally {
      if (!this.#crash) blocks.forEach((block) => this.exports.wgnn_free(block));
    }
  }
}
