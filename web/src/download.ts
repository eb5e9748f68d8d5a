// Getting a file as a Blob, which the browser keeps outside the page's memory, on disk if it has to.
import { messageOf, WgnnError } from "./error.ts";

/** A URL, or the file's contents. */
export type FileSource = string | URL | Blob | ArrayBufferLike | ArrayBufferView;

export interface Progress {
  url: string;
  /** Bytes so far. */
  loaded: number;
  /** Absent until the end if the server does not say. */
  total?: number;
}

export interface DownloadOptions {
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
}

const GATHERED_BYTES = 16 << 20;

export function isUrl(source: unknown): source is string | URL {
  return typeof source === "string" || source instanceof URL;
}

async function download(url: string, { onProgress, signal }: DownloadOptions): Promise<Blob> {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(`HTTP ${response.status} ${response.statusText}`.trim());
  const stated = response.headers.has("Content-Encoding") ? 0 : Number(response.headers.get("Content-Length"));
  let loaded = 0;
  // A Blob that is made from a failing stream would not tell why, so the pieces are gathered here.
  const blobs: Blob[] = [], pieces: Uint8Array<ArrayBuffer>[] = [], reader = response.body?.getReader();
  for (let next; (next = await reader?.read()) && !next.done;) {
    pieces.push(next.value);
    loaded += next.value.length;
    if (loaded >= (blobs.length + 1) * GATHERED_BYTES) blobs.push(new Blob(pieces.splice(0)));
    onProgress?.({ url, loaded, total: loaded <= stated ? stated : undefined });
  }
  // Firefox may pass a cut connection off as the end. Another origin's length may be that of a compressed body.
  if (loaded < stated && response.type === "basic") throw new Error(`it ended after ${loaded} of ${stated} bytes`);
  if (loaded !== stated) onProgress?.({ url, loaded, total: loaded });
  return new Blob([...blobs, ...pieces]);
}

export async function blobOf(source: FileSource, options: DownloadOptions): Promise<Blob> {
  if (source instanceof Blob) return source;
  if (source instanceof ArrayBuffer || ArrayBuffer.isView(source)) return new Blob([source as ArrayBuffer]);
  if (!isUrl(source)) throw new TypeError("a file has to be a URL, a Blob, an ArrayBuffer or a typed array");
  try {
    return await download(String(source), options);
  } catch (cause) {
    const code = options.signal?.aborted ? "cancelled" : "io";
    throw new WgnnError(code, `cannot download ${source}: ${messageOf(cause)}`, { cause });
  }
}

export async function bytesOf(blob: Blob, start: number, length: number): Promise<Uint8Array<ArrayBuffer>> {
  try {
    return new Uint8Array(await blob.slice(start, start + length).arrayBuffer());
  } catch (cause) {
    throw new WgnnError("io", `cannot read the model's file: ${messageOf(cause)}`, { cause });
  }
}
