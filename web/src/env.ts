// The settings that sessions share, and the GPUDevice that they use unless they are given one.
import { messageOf, WgnnError } from "./error.ts";

export interface Env {
  wasm: {
    /** Where wgnn.wasm is, if not beside the JavaScript: a folder's URL, or `{ wasm: url }`. */
    wasmPaths?: string | { wasm?: string | URL };
    /** ONNX Runtime's other settings are ignored. */
    [other: string]: unknown;
  };
  webgpu: {
    powerPreference?: GPUPowerPreference;
    adapter?: GPUAdapter;
    /** The device of later sessions. It is a promise until it has been opened or set. */
    device: GPUDevice | Promise<GPUDevice>;
    [other: string]: unknown;
  };
  [other: string]: unknown;
}

const FEATURES = ["shader-f16", "timestamp-query", "subgroups"] as GPUFeatureName[];
const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
] as const;

let shared: GPUDevice | Promise<GPUDevice> | undefined;

async function requestDevice(): Promise<GPUDevice> {
  if (!globalThis.navigator?.gpu) {
    const why = globalThis.isSecureContext === false ? ": it needs a page from https or localhost" : "";
    throw new WgnnError("no-device", `this browser has no WebGPU${why}`);
  }
  const powerPreference = env.webgpu.powerPreference ?? "high-performance";
  const adapter = env.webgpu.adapter ?? await navigator.gpu.requestAdapter({ powerPreference });
  if (!adapter) throw new WgnnError("no-device", "this browser has WebGPU, but finds no GPU that it can use");
  env.webgpu.adapter = undefined; // An adapter gives only one device.
  return adapter.requestDevice({
    requiredFeatures: FEATURES.filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(LIMITS.map((limit) => [limit, adapter.limits[limit]])),
  }).catch((cause) => {
    throw new WgnnError("no-device", `WebGPU cannot open the GPU: ${messageOf(cause)}`, { cause });
  });
}

// One that fails to open or is lost is forgotten, so that the next session opens another.
function share(device: GPUDevice | Promise<GPUDevice>): void {
  shared = device;
  const replace = (from: typeof shared, to: typeof shared) => {
    if (shared === from) shared = to;
  };
  Promise.resolve(device).then((opened) => {
    replace(device, opened);
    opened.lost.then(() => replace(opened, undefined));
  }, () => replace(device, undefined));
}

export const env: Env = {
  wasm: {},
  webgpu: {
    get device() {
      if (!shared) share(requestDevice());
      return shared!;
    },
    set device(device) {
      share(device);
    },
  },
};
