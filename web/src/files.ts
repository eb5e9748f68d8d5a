// The files that one instance can open: the imports of src/base/platform_web.c and src/base/paged.h.
//
// Files are copied into the heap while its budget lasts. Any other gets a range of addresses above the heap, and is
// read from its Blob a piece at a time, on its way to the GPU.
import { blobOf, bytesOf, type DownloadOptions, type FileSource, isUrl } from "./download.ts";
import { WgnnError } from "./error.ts";
import type { Heap } from "./heap.ts";
import { skeletonOf } from "./skeleton.ts";

/** A file of weights: its URL, or its `path` as the model names it with its URL or contents. */
export type ExternalData = string | { path: string; data: FileSource };

export interface FileOptions extends DownloadOptions {
  /** Those that are not listed are downloaded from beside the model. */
  externalData?: readonly ExternalData[];
  /** How many bytes of the model's files may be copied into WebAssembly's heap. The default is 128 MiB. */
  heapBudget?: number;
}

const PAGED_START = 2 ** 30, PAGED_END = 2 ** 32 - 1; // web/CMakeLists.txt ends the heap there.
const SMALL_FILE_BYTES = 4096, PIECE_BYTES = 16 << 20;
const WHOLE_MODEL = "(the model's own file)";

const cache = new Map<string, Blob>();

export class Files {
  readonly #sources = new Map<string, FileSource>();
  readonly #paged: { address: number; blob: Blob }[] = [];
  readonly #downloading: DownloadOptions;
  #opened = new Blob();
  #nextAddress = PAGED_START;
  #budget: number;
  #modelName = "";
  #modelUrl?: URL;

  constructor(readonly heap: Heap, options: FileOptions) {
    this.#downloading = { onProgress: options.onProgress, signal: options.signal };
    this.#budget = options.heapBudget ?? 128 << 20;
    for (const entry of options.externalData ?? []) {
      const { path, data } = typeof entry === "string" ? { path: entry, data: entry } : entry;
      this.#sources.set(path.replace(/^\.\//, ""), data);
    }
  }

  /** Gives the path by which the model can be opened, which error messages will quote. */
  async addModel(source: FileSource): Promise<string> {
    let blob = await blobOf(source, this.#downloading);
    if (isUrl(source) && !/^(blob|data):/.test(String(source))) this.#modelUrl = new URL(source, location.href);
    const name = source instanceof File ? source.name : this.#modelUrl?.pathname;
    this.#modelName = name?.split("/").at(-1) || "the model";
    if (blob.size > this.#budget) {
      this.#sources.set(WHOLE_MODEL, blob);
      blob = await skeletonOf(blob, WHOLE_MODEL);
    }
    this.#sources.set(this.#modelName, blob);
    return this.#modelName;
  }

  #sourceOf(path: string): FileSource {
    const given = this.#sources.get(path.replace(/^\.\//, ""));
    if (given) return given;
    if (!this.#modelUrl) throw new WgnnError("io", `its data is in the file '${path}', which externalData lacks`);
    return new URL(path.split("/").map(encodeURIComponent).join("/"), this.#modelUrl);
  }

  /** Lets go of what has been copied into the heap. */
  endLoading(): void {
    this.#sources.clear();
    this.#opened = new Blob();
  }

  // The rest are the imports.

  waitOpen(pathAt: number, file: number): void | Promise<void> {
    const path = this.heap.text(pathAt), cached = cache.get(path);
    if (cached) return this.#open(cached, false, file);
    if (path.startsWith("/")) throw new WgnnError("io", "it is not in the cache");
    return blobOf(this.#sourceOf(path), this.#downloading).then((blob) => {
      const paged = path !== this.#modelName && blob.size > Math.max(this.#budget, SMALL_FILE_BYTES);
      if (!paged) this.#budget -= blob.size;
      this.#open(blob, paged, file);
    });
  }

  #open(blob: Blob, paged: boolean, file: number): void {
    const address = paged ? this.#nextAddress : 0;
    if (address + blob.size > (paged ? PAGED_END : PAGED_START)) {
      const limit = paged ? "weights of 3 GiB" : "1 GiB beside the weights";
      throw new WgnnError("unsupported", `the model is over the browser's limit: ${limit}`);
    }
    if (paged) {
      this.#paged.push({ address, blob });
      this.#nextAddress += blob.size;
    }
    this.#opened = blob;
    this.heap.words(file, 2).set([address, blob.size]);
  }

  async #copy(blob: Blob, start: number, bytes: number, to: number): Promise<void> {
    for (let done = 0; done < bytes; done += PIECE_BYTES) {
      const piece = await bytesOf(blob, start + done, Math.min(PIECE_BYTES, bytes - done));
      this.heap.bytes(to + done, piece.length).set(piece);
    }
  }

  /** Reads the file that has just been opened. */
  waitRead(to: number): Promise<void> {
    return this.#copy(this.#opened, 0, this.#opened.size, to);
  }

  waitCopy(to: number, from: number, bytes: number): Promise<void> {
    const { address, blob } = this.#paged.findLast((file) => file.address <= from >>> 0)!;
    return this.#copy(blob, (from >>> 0) - address, bytes, to);
  }

  store(path: number, data: number, bytes: number): void {
    cache.set(this.heap.text(path), new Blob([this.heap.bytes(data, bytes)]));
  }
}
