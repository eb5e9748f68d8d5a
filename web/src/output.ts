// An output that a run has left on the GPU.
import { explain, promptly } from "./device.ts";
import { DOWNLOAD_USAGE, MAP_READ, TENSOR_USAGE } from "./gpu.ts";
import type { Instance } from "./instance.ts";
import { type GpuData, type TensorType, type TypedArray, TYPES } from "./tensor.ts";

export class DeviceOutput implements GpuData {
  #dense?: GPUBuffer;

  /** Takes over a wgnn_tensor, which keeps its memory even after the session has been released. */
  constructor(readonly instance: Instance, readonly handle: number, readonly type: TensorType) {}

  /** Whether the wgnn_tensor still stands for it: an application may have written to the dense copy. */
  get isCurrent(): boolean {
    return !this.#dense;
  }

  #locate(): { source: GPUBuffer; offset: number; rows: number; bytes: number; pitch: number } {
    const { heap, exports, gpu } = this.instance;
    const [handle, offset, rows, bytes, pitch] = heap.doubles(exports.web_locate(this.handle), 5);
    return { source: gpu.bufferOf(handle), offset, rows, bytes, pitch };
  }

  #denseCopy(usage: number): GPUBuffer {
    const { device } = this.instance.gpu, { source, offset, rows, bytes, pitch } = this.#locate();
    const copy = device.createBuffer({ size: Math.ceil(rows * bytes / 16) * 16 || 16, usage });
    const encoder = device.createCommandEncoder(), words = Math.ceil(bytes / 4) * 4;
    if (this.#dense) encoder.copyBufferToBuffer(this.#dense, 0, copy, 0, copy.size);
    for (let row = 0; row < rows && !this.#dense; row++) {
      encoder.copyBufferToBuffer(source, offset + row * pitch, copy, row * bytes, words);
    }
    device.queue.submit([encoder.finish()]);
    return copy;
  }

  // A KV cache has room to grow between its rows. It is copied only if the application looks at it.
  get buffer(): GPUBuffer {
    const { source, offset, pitch } = this.#locate();
    return this.#dense ?? (offset || pitch ? this.#dense = this.#denseCopy(TENSOR_USAGE) : source);
  }

  async download(): Promise<TypedArray> {
    const { rows, bytes } = this.#locate(),
      staging = this.#denseCopy(DOWNLOAD_USAGE);
    try {
      await promptly(this.instance.gpu.device, staging.mapAsync(MAP_READ));
      return new TYPES[this.type].array(staging.getMappedRange().slice(0, rows * bytes));
    } catch (cause) {
      throw await explain(this.instance.gpu.device, "reading a tensor", cause);
    } finally {
      staging.destroy();
    }
  }

  dispose(): void {
    this.instance.inTurn(async () => {
      this.#dense?.destroy();
      await this.instance.free("wgnn_tensor_free", this.handle);
    });
  }
}
