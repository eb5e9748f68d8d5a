// Runs the scripts that the tests send, and posts what they return. browsers.py is the other end.
import * as ort from "/package/index.js";

const complaints = [];
addEventListener("error", (event) => complaints.push(event.message));
addEventListener("unhandledrejection", (event) => complaints.push(`unhandled: ${event.reason?.stack ?? event.reason}`));

// Counts what exists on the GPU, without asking wgnn.
const live = new Set();
if (globalThis.GPUDevice) {
  for (const [method, made] of [["createBuffer", GPUBuffer], ["createQuerySet", GPUQuerySet]]) {
    const create = GPUDevice.prototype[method], { destroy } = made.prototype;
    GPUDevice.prototype[method] = function (descriptor) {
      this.onuncapturederror ??= (event) => complaints.push(`uncaptured: ${event.error.message}`);
      const object = create.call(this, descriptor);
      live.add(object);
      return object;
    };
    made.prototype.destroy = function () {
      live.delete(this);
      destroy.call(this);
    };
  }
}

const tools = {
  ort,
  onGpu: () => ({ count: live.size, bytes: [...live].reduce((sum, object) => sum + (object.size ?? 0), 0) }),
  failure: (promise) => promise.then(() => null, ({ name, code, message }) => ({ name, code, message })),
  // Makes wgnn choose the kernels for a card, rather than those for a software adapter.
  poseAs(vendor) {
    const { get } = Object.getOwnPropertyDescriptor(GPUDevice.prototype, "adapterInfo");
    Object.defineProperty(GPUDevice.prototype, "adapterInfo", {
      get() {
        const { subgroupMinSize, subgroupMaxSize } = get.call(this);
        return { vendor, subgroupMinSize, subgroupMaxSize };
      },
    });
  },
};

const ARRAYS = {
  float32: Float32Array,
  float16: Uint16Array,
  float64: Float64Array,
  int64: BigInt64Array,
  int32: Int32Array,
  int8: Int8Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

function decode(_, value) {
  if (value?.base64 === undefined) return value;
  return new ort.Tensor(value.type, new ARRAYS[value.type](Uint8Array.fromBase64(value.base64).buffer), value.dims);
}

function encode(_, value) {
  if (!(value instanceof ort.Tensor)) return value;
  const { buffer, byteOffset, byteLength } = value.data;
  return { type: value.type, dims: value.dims, base64: new Uint8Array(buffer, byteOffset, byteLength).toBase64() };
}

const AsyncFunction = (async () => {}).constructor;
for (;;) {
  const { script, given } = JSON.parse(await (await fetch("/job")).text(), decode), names = { ...tools, ...given };
  let body;
  try {
    const value = await new AsyncFunction(...Object.keys(names), script ?? "")(...Object.values(names));
    body = JSON.stringify({ value, complaints: complaints.splice(0) }, encode);
  } catch (error) {
    body = JSON.stringify({
      complaints: [`${error}\n${error.stack}\n${error.cause?.stack ?? ""}`, ...complaints.splice(0)],
    });
  }
  await fetch("/result", { method: "POST", body });
  if (!script) break;
}
location.reload();
