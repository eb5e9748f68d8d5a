// Showing a model's outputs, as classes, a picture or a summary, and the time of its layers.
import type { LayerTime, Tensor } from "wgnn";
import { duration, element, percent, shareRow } from "./page.ts";

const COLOURS = ["#3b6fe0", "#e8833a", "#2fa37c", "#b55ad1", "#d9b02f", "#d9536b", "#3fb0cf", "#8a8f9c"];
const SHOWN_CLASSES = 5, SHOWN_LAYERS = 8;

function extremes(values: Float64Array): [number, number] {
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

function classes(scores: Float64Array, labels: string[]): HTMLElement[] {
  const [least, most] = extremes(scores), sum = (values: Float64Array) => values.reduce((a, b) => a + b);
  const weights = least >= 0 && Math.abs(sum(scores) - 1) < 0.02 ? scores : scores.map((x) => Math.exp(x - most));
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, SHOWN_CLASSES), total = sum(weights);
  const nameOf = (i: number) => labels.length === scores.length ? labels[i].split(",")[0] : `class ${i}`;
  const rows = best.map((i) => shareRow(nameOf(i), "", percent(weights[i] / total), weights[i] / total));
  return [element("div", "answer", nameOf(best[0])), ...rows];
}

/** One or three channels are stretched to the range of a screen. Of any other number, the largest gives the colour. */
function picture(values: Float64Array, [, ...dims]: readonly number[]): HTMLElement {
  const last = dims[2] < dims[0], [channels, height, width] = last ? [dims[2], dims[0], dims[1]] : dims;
  const image = new ImageData(width, height), [least, most] = extremes(values), area = width * height;
  for (let i = 0; i < area; i++) {
    const pixel = Array.from({ length: channels }, (_, c) => values[last ? i * channels + c : c * area + i]);
    const colour = channels === 1 || channels === 3
      ? [0, 1, 2].map((c) => 255 * (pixel[c % channels] - least) / (most - least))
      : [97, 57, 181].map((step) => pixel.indexOf(Math.max(...pixel)) * step % 256);
    image.data.set([...colour, 255], 4 * i);
  }
  const canvas = Object.assign(element("canvas", ""), { width, height });
  canvas.getContext("2d")!.putImageData(image, 0, 0);
  return canvas;
}

export function showOutputs(outputs: Record<string, Tensor>, labels: string[]): HTMLElement[] {
  return Object.entries(outputs).flatMap(([name, { type, dims, size, data }], index) => {
    const values = Float64Array.from(data as Float32Array, Number), long = dims.filter((dim) => dim > 1);
    if (!index && long.length === 1) return classes(values, labels);
    const range = size ? `, from ${extremes(values).map((x) => Number(x.toPrecision(4))).join(" to ")}` : "";
    const summary = element("p", "", name, " ", element("small", "", `${type} [${dims.join(", ")}]${range}`));
    return !index && size && dims.length === 4 && dims[0] === 1 ? [picture(values, dims), summary] : [summary];
  });
}

export function showLayers(layers: LayerTime[]): HTMLElement[] {
  const sum = (rows: LayerTime[]) => rows.reduce((ms, row) => ms + row.ms, 0), total = sum(layers);
  if (!total) return [element("small", "", "The layers are too quick for this browser's timer.")];
  const familyOf = ({ kernel }: LayerTime) => kernel.split(/[ -]/)[0];
  const families = [...Map.groupBy(layers, familyOf)].sort(([, a], [, b]) => sum(b) - sum(a));
  const coloured = (made: HTMLElement, layer: LayerTime) => {
    const rank = families.findIndex(([family]) => family === familyOf(layer));
    made.style.setProperty("--colour", COLOURS[Math.min(rank, COLOURS.length - 1)]);
    return made;
  };
  const timeline = layers.map((layer) => {
    const block = coloured(element("div", ""), layer);
    block.style.flexGrow = String(1e3 * layer.ms / total);
    block.title = `${layer.layer}: ${duration(layer.ms)}`;
    return block;
  });
  const legend = families.map(([family, rows]) =>
    coloured(element("span", "", `${family} ${percent(sum(rows) / total)}`), rows[0])
  );
  const slowest = layers.toSorted((a, b) => b.ms - a.ms),
    rows = slowest.map((layer) => {
      const value = `${duration(layer.ms)} · ${percent(layer.ms / total)}`;
      return coloured(shareRow(layer.layer, layer.kernel, value, layer.ms / slowest[0].ms), layer);
    });
  const rest = rows.splice(SHOWN_LAYERS);
  const more = element(
    "details",
    "",
    element("summary", "", `The other ${rest.length}`),
    element("div", "layers", ...rest),
  );
  more.hidden = !rest.length;
  return [
    element("div", "timeline", ...timeline),
    element("div", "legend", ...legend),
    element("div", "layers", ...rows),
    more,
  ];
}
