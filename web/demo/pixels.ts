// Turning a photo into the input that a model declares.
import { Tensor, type ValueMetadata } from "wgnn";

export interface Scaling {
  mean: number[];
  deviation: number[];
  bgr?: boolean;
}

export const SCALINGS: Record<string, Scaling> = {
  "ImageNet's mean and deviation": { mean: [123.675, 116.28, 103.53], deviation: [58.395, 57.12, 57.375] },
  "From 0 to 1": { mean: [0, 0, 0], deviation: [255, 255, 255] },
  "From −1 to 1": { mean: [127.5, 127.5, 127.5], deviation: [127.5, 127.5, 127.5] },
  "From 0 to 255": { mean: [0, 0, 0], deviation: [1, 1, 1] },
  "BGR less its mean, as in Caffe": { mean: [104, 117, 123], deviation: [1, 1, 1], bgr: true },
};

const LONGEST_FREE_SIDE = 512, FREE_STEP = 32;

/** The photo's middle at this size, as RGBA. */
function cropped(photo: ImageBitmap, width: number, height: number): Uint8ClampedArray {
  const context = new OffscreenCanvas(width, height).getContext("2d")!;
  const scale = Math.max(width / photo.width, height / photo.height), w = scale * photo.width, h = scale * photo.height;
  context.imageSmoothingQuality = "high";
  context.drawImage(photo, (width - w) / 2, (height - h) / 2, w, h);
  return context.getImageData(0, 0, width, height).data;
}

export function inputFor(photo: ImageBitmap, { name, type, shape }: ValueMetadata, scaling: Scaling): Tensor {
  const isChannels = (size: number | string) => size === 1 || size === 3, channelsLast = !isChannels(shape[1]);
  const [channels, ...sides] = channelsLast ? [shape[3], shape[1], shape[2]] : shape.slice(1);
  if (shape.length !== 4 || !isChannels(channels) || !(type === "float32" || type === "float16" || type === "uint8")) {
    throw new Error(`The model's input '${name}' is ${type} [${shape.join(", ")}], which is not an image.`);
  }
  const shrink = Math.min(1, LONGEST_FREE_SIDE / Math.max(photo.width, photo.height));
  const [height, width] = [photo.height, photo.width].map((own, axis) => {
    return typeof sides[axis] === "number" ? sides[axis] : Math.ceil(own * shrink / FREE_STEP) * FREE_STEP;
  });
  const rgba = cropped(photo, width, height), area = width * height, values = new Array<number>(channels * area);
  const { mean, deviation, bgr } = type === "uint8" ? SCALINGS["From 0 to 255"] : scaling;
  for (let i = 0; i < area; i++) {
    const grey = 0.299 * rgba[4 * i] + 0.587 * rgba[4 * i + 1] + 0.114 * rgba[4 * i + 2];
    for (let c = 0; c < channels; c++) {
      const value = channels === 1 ? grey : rgba[4 * i + (bgr ? 2 - c : c)];
      values[channelsLast ? i * channels + c : c * area + i] = (value - mean[c]) / deviation[c];
    }
  }
  return new Tensor(type, values, channelsLast ? [1, height, width, channels] : [1, channels, height, width]);
}
