// What is known about a GPUDevice: what kernels may count on, and whether it has been lost.
import { WgnnError } from "./error.ts";

const OTHER = 0, DISCRETE = 1, INTEGRATED = 2, SOFTWARE = 3; // wgnn_adapter_kind.

// A browser names only the vendor, so the kind is that of most of the vendor's GPUs.
const VENDORS: Record<string, { id: number; kind: number } | undefined> = {
  amd: { id: 0x1002, kind: OTHER },
  apple: { id: 0x106b, kind: INTEGRATED },
  arm: { id: 0x13b5, kind: INTEGRATED },
  "img-tec": { id: 0x1010, kind: INTEGRATED },
  intel: { id: 0x8086, kind: INTEGRATED },
  nvidia: { id: 0x10de, kind: DISCRETE },
  qualcomm: { id: 0x5143, kind: INTEGRATED },
};

function infoOf(device: GPUDevice): Partial<GPUAdapterInfo> {
  return device.adapterInfo ?? {};
}

export function nameOf(device: GPUDevice): string {
  const { vendor, architecture, description } = infoOf(device);
  return description || [vendor, architecture].filter(Boolean).join(" ") || "the browser's GPU";
}

/** In the order of `facts` in src/gpu/browser/browser.c. */
export function factsOf(device: GPUDevice): number[] {
  const { features, limits } = device, info = infoOf(device), vendor = VENDORS[info.vendor ?? ""];
  // Kernels are written for one size of subgroup, and a page cannot choose among several.
  const hasSubgroups = features.has("subgroups") && info.subgroupMinSize === info.subgroupMaxSize;
  return [
    info.isFallbackAdapter ? SOFTWARE : vendor?.kind ?? OTHER,
    vendor?.id ?? 0,
    Number(features.has("shader-f16")),
    Number(features.has("timestamp-query")),
    hasSubgroups ? info.subgroupMinSize ?? 0 : 0,
    limits.maxComputeWorkgroupStorageSize,
    Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize, 2 ** 31 - 1),
    Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
    limits.maxStorageBuffersPerShaderStage,
  ];
}

const losses = new WeakMap<GPUDevice, { error?: WgnnError }>();

/** One for each device, since whatever waits on `device.lost` lives as long as the device does. */
export function lossOf(device: GPUDevice): { error?: WgnnError } {
  if (!losses.has(device)) {
    const loss: { error?: WgnnError } = {};
    losses.set(device, loss);
    device.lost.then(({ reason, message }) => {
      loss.error = new WgnnError("device-lost", `the GPU was lost: ${message || reason}`);
    });
  }
  return losses.get(device)!;
}

/** Why a wait for the device has failed. The news of a loss may come a moment later than its effects. */
export async function explain(device: GPUDevice, doing: string, cause: unknown): Promise<WgnnError> {
  const loss = lossOf(device);
  if (!loss.error) await new Promise((resolve) => setTimeout(resolve, 50));
  return loss.error ??
    new WgnnError("internal", `WebGPU failed while ${doing}: ${(cause as Error).message}`, { cause });
}

const NEEDS_NUDGING = /Firefox\//.test(globalThis.navigator?.userAgent ?? "");

/**
 * Waits for the GPU. Firefox looks for finished work only every 100 ms, or when something is submitted, so there it is
 * given empty submissions meanwhile: a small run then takes 4 ms rather than 100.
 */
export function promptly<T>(device: GPUDevice, work: Promise<T>): Promise<T> {
  if (!NEEDS_NUDGING) return work;
  const timer = setInterval(() => device.queue.submit([]), 1);
  return work.finally(() => clearInterval(timer));
}
