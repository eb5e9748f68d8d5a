// The package's public names.
import { env } from "./env.ts";
import { WgnnError } from "./error.ts";
import { selftest } from "./selftest.ts";
import { InferenceSession } from "./session.ts";
import { Tensor } from "./tensor.ts";

export { env, InferenceSession, selftest, Tensor, WgnnError };
export default { env, InferenceSession, selftest, Tensor, WgnnError };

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
