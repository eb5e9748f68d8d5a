// The package's public names.
export { env } from "./env.ts";
export { WgnnError } from "./error.ts";
export { selftest } from "./selftest.ts";
export { InferenceSession } from "./session.ts";
export { Tensor } from "./tensor.ts";

export type { FileSource, Progress } from "./download.ts";
export type { Env } from "./env.ts";
export type { ErrorCode } from "./error.ts";
export type { ExternalData } from "./files.ts";
export type { LayerTime } from "./model.ts";
export type { Check } from "./selftest.ts";
export type {
  Feeds,
  Fetches,
  GenerateOptions,
  OutputLocation,
  RunOptions,
  SessionOptions,
  ValueMetadata,
} from "./session.ts";
export type { DataLocation, GpuBufferOptions, TensorData, TensorType, TypedArray } from "./tensor.ts";
