// Rewriting an ONNX file without its large tensors, which become external data in the original file.
import { bytesOf } from "./download.ts";

type Message = "model" | "graph" | "node" | "attribute" | "tensor";

// The fields on the way to a tensor.
const FIELDS: Record<Message, Record<number, Message | undefined>> = {
  model: { 7: "graph" },
  graph: { 1: "node", 5: "tensor" },
  node: { 5: "attribute" },
  attribute: { 5: "tensor", 6: "graph" },
  tensor: {},
};
const RAW_DATA = 9, EXTERNAL_DATA = 13, DATA_LOCATION = 14;
const VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5;
const LARGE_BYTES = 256 << 10, WINDOW_BYTES = 64 << 10, MOST_DEPTH = 64;

function varint(value: number): number[] {
  return value < 128 ? [value] : [value % 128 + 128, ...varint(Math.floor(value / 128))];
}

function field(number: number, ...contents: BlobPart[]): Blob {
  const body = new Blob(contents);
  return new Blob([Uint8Array.of(...varint(8 * number + BYTES), ...varint(body.size)), body]);
}

function reference(location: string, offset: number, length: number): Blob {
  const entries = Object.entries({ location, offset, length });
  return new Blob([
    ...entries.map(([key, value]) => field(EXTERNAL_DATA, field(1, key), field(2, String(value)))),
    Uint8Array.of(8 * DATA_LOCATION + VARINT, 1),
  ]);
}

/** What is damaged is passed on as it is, for the real reader to refuse. */
export function skeletonOf(file: Blob, location: string): Promise<Blob> {
  let window = new Uint8Array(), windowStart = 0, at = 0;

  function readVarint(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 70; scale *= 128) {
      const byte = window[at++ - windowStart];
      value += byte % 128 * scale;
      if (byte < 128) return value;
    }
    return NaN;
  }

  async function rewrite(message: Message, end: number, depth: number): Promise<Blob> {
    const parts: Blob[] = [];
    let copied = at;
    while (at < end) {
      if (at + 20 > windowStart + window.length) window = await bytesOf(file, windowStart = at, WINDOW_BYTES);
      const start = at, tag = readVarint(), number = Math.floor(tag / 8), type = tag % 8;
      if (type === VARINT && readVarint() >= 0 && number) continue;
      const length = type === BYTES ? readVarint() : type === FIXED32 ? 4 : type === FIXED64 ? 8 : NaN;
      const next = at + length, inner = FIELDS[message][number];
      if (!(number && next <= end)) break;
      const isWeights = message === "tensor" && number === RAW_DATA;
      if (length > LARGE_BYTES && depth < MOST_DEPTH && (inner || isWeights)) {
        parts.push(file.slice(copied, start));
        parts.push(inner ? field(number, await rewrite(inner, next, depth + 1)) : reference(location, at, length));
        copied = next;
      }
      at = next;
    }
    return new Blob([...parts, file.slice(copied, end)]);
  }

  return rewrite("model", file.size, 0);
}
