// The view that runs an image model on a photo.
import { env, type Feeds, type InferenceSession } from "wgnn";
import { Choice } from "./choice.ts";
import { byId, duration, element, figure, onFiles, Status } from "./page.ts";
import { inputFor, SCALINGS } from "./pixels.ts";
import { showLayers, showOutputs } from "./results.ts";

export interface PhotoSamples {
  model: string;
  labels: string;
  photos: string[];
}

/** The median of the runs that fit in about this long, from the host's data to the host's results. */
export async function timeRuns(
  session: InferenceSession,
  feeds: Feeds,
  ms: number,
): Promise<{ median: number; runs: number }> {
  const times = [];
  for (const end = performance.now() + ms; performance.now() < end;) {
    const start = performance.now();
    await session.run(feeds);
    times.push(performance.now() - start);
  }
  return { median: times.sort((a, b) => a - b)[times.length >> 1], runs: times.length };
}

export class PhotoView {
  model?: Choice;
  readonly #status = new Status(byId("photo-status"));
  readonly #scaling = byId<HTMLSelectElement>("photo-scaling");
  readonly #precision = byId<HTMLSelectElement>("photo-precision");
  #photo?: ImageBitmap;
  #labels: string[] = [];

  constructor(samples?: PhotoSamples) {
    this.#scaling.append(...Object.keys(SCALINGS).map((name) => element("option", "", name)));
    this.#scaling.onchange = () => this.#update();
    this.#precision.onchange = () =>
      this.#update(async () => this.model && await this.#choose(this.model.source, this.model.others));
    onFiles(byId("photo-view"), (files) => this.#update(() => this.#take(files)));
    const showSample = async (url: string) => this.#show(await (await fetch(url)).blob(), url);
    for (const src of samples?.photos ?? []) {
      const button = element("button", "", Object.assign(element("img", ""), { src, alt: src.split("/").at(-1) }));
      button.onclick = () => this.#update(() => showSample(src));
      byId("photo-samples").append(button);
    }
    this.#update(async () => {
      if (!samples) return;
      await this.#choose(samples.model, []);
      this.#labels = (await (await fetch(samples.labels)).text()).trim().split(/\r?\n/);
      await showSample(samples.photos[0]);
    });
  }

  async #choose(source: File | string, others: File[]): Promise<void> {
    await this.model?.release();
    this.model = new Choice(source, others, this.#precision.value ? "f16" : undefined);
    byId("photo-model").textContent = this.model.name;
  }

  async #show(file: Blob, name: string): Promise<void> {
    this.#photo = await createImageBitmap(file).catch(() => {
      throw new Error(`${name} is not a photo that this browser can read.`);
    });
    const shown = byId<HTMLImageElement>("photo-shown");
    URL.revokeObjectURL(shown.src);
    Object.assign(shown, { src: URL.createObjectURL(file), hidden: false });
  }

  async #take(files: File[]): Promise<void> {
    const photo = files.find(({ type }) => type.startsWith("image/")),
      labels = files.find(({ name }) => name.endsWith(".txt"));
    const rest = files.filter((file) => !file.type.startsWith("image/") && file !== labels);
    const model = rest.find(({ name }) => name.endsWith(".onnx")) ?? rest[0];
    if (model) {
      await this.#choose(model, rest);
      this.#labels = [];
    }
    if (labels) this.#labels = (await labels.text()).trim().split(/\r?\n/);
    if (photo) await this.#show(photo, photo.name);
  }

  /** Without a photo, the input is black. */
  async feeds(session: InferenceSession): Promise<Feeds> {
    const [input, ...others] = session.inputMetadata;
    if (!input || others.length) {
      throw new Error(`The model has ${session.inputNames.length} inputs; this page can give it only a photo.`);
    }
    const photo = this.#photo ?? await createImageBitmap(new ImageData(256, 256));
    return { [input.name]: inputFor(photo, input, SCALINGS[this.#scaling.value]) };
  }

  async #run(session: InferenceSession): Promise<void> {
    const feeds = await this.feeds(session);
    if (!this.#photo) return;
    this.#status.say("Running");
    const start = performance.now(), outputs = await session.run(feeds), first = performance.now() - start;
    byId("photo-result").replaceChildren(...showOutputs(outputs, this.#labels));
    this.#status.say("Timing");
    const { median } = await timeRuns(session, feeds, 300), { gpuBytes } = await session.memory();
    byId("photo-times").replaceChildren(
      figure(duration(median), "a run"),
      figure(duration(first), "the first run"),
      figure(`${(gpuBytes / 1e6).toFixed(gpuBytes < 1e7 ? 1 : 0)} MB`, "on the GPU"),
    );
    const timed = (await env.webgpu.device).features.has("timestamp-query");
    const layers = timed
      ? showLayers(await session.profile())
      : [element("small", "", "This browser has no GPU timestamps.")];
    byId("photo-layers").replaceChildren(...layers);
    byId("photo-profile").hidden = false;
  }

  #update(change?: () => Promise<unknown>): void {
    this.#status.attempt(async () => {
      for (const id of ["photo-result", "photo-times"]) byId(id).replaceChildren();
      byId("photo-profile").hidden = true;
      await change?.();
      await this.model?.use(this.#status, (session) => this.#run(session));
      if (!this.model || !this.#photo) {
        byId("photo-result").append(element("small", "", `Drop in a ${this.model ? "photo" : "model"}.`));
      }
    });
  }
}
