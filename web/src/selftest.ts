// Checking each kernel family against known answers, on the GPU that the page really has.
import { env } from "./env.ts";
import type { WgnnError } from "./error.ts";
import { Files } from "./files.ts";
import { Gpu } from "./gpu.ts";
import { Heap } from "./heap.ts";
import { Instance, wasmModule } from "./instance.ts";

export interface Check {
  name: string;
  /** A check of a feature that the device lacks is skipped. */
  outcome: "passed" | "failed" | "skipped";
  /** Why it did not pass. */
  message?: string;
}

export async function* selftest(device?: GPUDevice): AsyncGenerator<Check, void> {
  const heap = new Heap(), instance = new Instance(heap, new Gpu(device ?? await env.webgpu.device, heap));
  await instance.start(await wasmModule(), new Files(heap, {}));
  const opened = await instance.make("web_open");
  try {
    for (let index = 0, at; (at = instance.exports.wgnn_selftest_name(index)); index++) {
      const name = heap.text(at);
      yield await instance.check("wgnn_selftest_run", opened, index).then(
        (): Check => ({ name, outcome: "passed" }),
        ({ code, message }: WgnnError): Check => ({
          name,
          outcome: code === "unsupported" ? "skipped" : "failed",
          message,
        }),
      );
    }
  } finally {
    await instance.free("wgnn_device_close", opened);
  }
}
