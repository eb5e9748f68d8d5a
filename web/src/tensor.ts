// onnxruntime-web's Tensor: a typed array or a GPUBuffer, with a type and a shape.

export interface TensorData {
  float32: Float32Array;
  /** Outputs are a Float16Array where the browser has it. A Uint16Array holds the bits. */
  float16: Float16Array | Uint16Array;
  float64: Float64Array;
  /** The bits. */
  bfloat16: Uint16Array;
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
}
export type TensorType = keyof TensorData;
export type TypedArray = TensorData[TensorType];
export type DataLocation = "cpu" | "gpu-buffer" | "none";

export interface GpuBufferOptions<T extends TensorType> {
  dataType?: T;
  dims: readonly number[];
  /** For `getData`. */
  download?: () => Promise<TensorData[T]>;
  /** Called when the tensor has no more use for the buffer. */
  dispose?: () => void;
}

/** Where a tensor on the GPU has its data. */
export interface GpuData {
  readonly buffer: GPUBuffer;
  download?(): Promise<TypedArray>;
  dispose?(): void;
}

interface ArrayClass {
  new (data: ArrayBuffer): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
}

/** The numbers are ONNX's. Where two types share an array, the first is the one that the array implies. */
export const TYPES: Record<TensorType, { number: number; array: ArrayClass }> = {
  float32: { number: 1, array: Float32Array },
  uint8: { number: 2, array: Uint8Array },
  int8: { number: 3, array: Int8Array },
  uint16: { number: 4, array: Uint16Array },
  int16: { number: 5, array: Int16Array },
  int32: { number: 6, array: Int32Array },
  int64: { number: 7, array: BigInt64Array },
  bool: { number: 9, array: Uint8Array },
  float16: { number: 10, array: globalThis.Float16Array ?? Uint16Array },
  float64: { number: 11, array: Float64Array },
  uint32: { number: 12, array: Uint32Array },
  uint64: { number: 13, array: BigUint64Array },
  bfloat16: { number: 16, array: Uint16Array },
};
const TYPE_NAMES = Object.keys(TYPES) as TensorType[];

export function typeNumbered(number: number): TensorType | undefined {
  return TYPE_NAMES.find((type) => TYPES[type].number === number);
}

function checkedType<T extends TensorType>(type: T): T {
  if (!TYPE_NAMES.includes(type)) {
    throw new TypeError(`the tensor type '${type}' is not one of ${TYPE_NAMES.join(", ")}`);
  }
  return type;
}

function impliedType(data: unknown): TensorType {
  if (data instanceof Uint8ClampedArray) return "uint8";
  if (Array.isArray(data) && typeof data[0] === "boolean") return "bool";
  const type = TYPE_NAMES.find((type) => data instanceof TYPES[type].array);
  if (!type) throw new TypeError("a tensor needs a type, unless its data is a typed array");
  return type;
}

function typedData(type: TensorType, data: unknown): TypedArray {
  const { array } = TYPES[type];
  if (data instanceof array || (type === "float16" && data instanceof Uint16Array)) return data;
  if (type === "uint8" && data instanceof Uint8ClampedArray) {
    return new Uint8Array(data.buffer, data.byteOffset, data.length);
  }
  const holdsBits = array === Uint16Array && type !== "uint16";
  if (!Array.isArray(data) || holdsBits) {
    throw new TypeError(`the data of a ${type} tensor has to be a ${(array as typeof Uint8Array).name}`);
  }
  return (array as typeof Uint8Array).from(data, (type.endsWith("int64") ? BigInt : Number) as typeof Number);
}

function sizeOf(dims: readonly number[]): number {
  if (!Array.isArray(dims) || !dims.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    throw new TypeError(`a tensor's dims have to be whole numbers, and not negative: ${dims}`);
  }
  return dims.reduce((size, dim) => size * dim, 1);
}

export class Tensor<T extends TensorType = TensorType> {
  readonly type: T;
  readonly dims: readonly number[];
  readonly size: number;
  #data?: TensorData[T];
  #gpu?: GpuData;

  constructor(
    type: T,
    data: TensorData[T] | Uint8ClampedArray | readonly (number | bigint | boolean)[],
    dims?: readonly number[],
  );
  constructor(data: TensorData[T] | Uint8ClampedArray | readonly boolean[], dims?: readonly number[]);
  /** @internal */
  constructor(type: T, data: undefined, dims: readonly number[], gpu: GpuData);
  constructor(...args: unknown[]) {
    if (typeof args[0] !== "string") args.unshift(impliedType(args[0]));
    const [type, data, dims, gpu] = args as [T, unknown, number[]?, GpuData?];
    this.type = checkedType(type);
    this.#gpu = gpu;
    this.#data = gpu ? undefined : typedData(type, data) as TensorData[T];
    this.size = sizeOf(dims ?? [this.data.length]);
    this.dims = [...dims ?? [this.size]];
    if (this.#data && this.#data.length !== this.size) {
      throw new RangeError(
        `a tensor of shape [${dims}] has ${this.size} elements, but its data has ${this.#data.length}`,
      );
    }
  }

  /** The buffer needs STORAGE usage, and holds the elements as a typed array would. */
  static fromGpuBuffer<T extends TensorType = "float32">(buffer: GPUBuffer, options: GpuBufferOptions<T>): Tensor<T> {
    if (!(buffer instanceof GPUBuffer)) throw new TypeError("fromGpuBuffer needs a GPUBuffer");
    const { dataType = "float32" as T, dims, download, dispose } = options;
    return new Tensor(dataType, undefined, dims, { buffer, download, dispose });
  }

  /** @internal */
  static gpuDataOf(tensor: Tensor): GpuData | undefined {
    return tensor.#gpu;
  }

  get location(): DataLocation {
    return this.#data ? "cpu" : this.#gpu ? "gpu-buffer" : "none";
  }

  #misplaced(): never {
    const places = {
      cpu: "is not on the GPU",
      "gpu-buffer": "is on the GPU; await getData()",
      none: "has been disposed of",
    };
    throw new Error(`the tensor ${places[this.location]}`);
  }

  get data(): TensorData[T] {
    return this.#data ?? this.#misplaced();
  }

  get gpuBuffer(): GPUBuffer {
    return this.#gpu?.buffer ?? this.#misplaced();
  }

  /** Moves the tensor to the CPU. With `releaseData`, its buffer goes at once rather than with `dispose`. */
  async getData(releaseData?: boolean): Promise<TensorData[T]> {
    const gpu = this.#gpu;
    if (this.#data || !gpu) return this.data;
    if (!gpu.download) throw new Error("the tensor was made from a GPUBuffer without a download function");
    const data = await gpu.download() as TensorData[T];
    if (this.#gpu !== gpu) return data; // It has been disposed of meanwhile.
    if (releaseData) this.dispose();
    return this.#data = data;
  }

  reshape(dims: readonly number[]): Tensor<T> {
    if (this.#data || !this.#gpu) return new Tensor(this.type, this.data, dims);
    if (this.#gpu.dispose) throw new Error("a tensor that owns its GPUBuffer cannot be reshaped");
    if (sizeOf(dims) !== this.size) throw new RangeError(`the shape [${dims}] does not hold ${this.size} elements`);
    return new Tensor(this.type, undefined, dims, this.#gpu);
  }

  dispose(): void {
    const gpu = this.#gpu;
    this.#data = this.#gpu = undefined;
    gpu?.dispose?.();
  }
}
