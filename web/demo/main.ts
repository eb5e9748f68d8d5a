// Starts the demo page: finds the GPU, then sets up each view with the samples that the server has.
import { env } from "wgnn";
import { setUpBenchmark } from "./benchmark.ts";
import { type ChatSamples, ChatView } from "./chat.ts";
import { byId, element } from "./page.ts";
import { type PhotoSamples, PhotoView } from "./photo.ts";

const VIEWS = ["photo", "chat", "benchmark"];
const FEATURES = { f16: "shader-f16", subgroups: "subgroups", timestamps: "timestamp-query" };

function showView(): void {
  const chosen = VIEWS.find((view) => location.hash === `#${view}`) ?? VIEWS[0];
  for (const view of VIEWS) {
    byId(`${view}-view`).hidden = view !== chosen;
    document.querySelector(`nav [href="#${view}"]`)!.ariaCurrent = String(view === chosen);
  }
}

function showGpu({ adapterInfo, features }: GPUDevice): void {
  const name = adapterInfo.description || `${adapterInfo.vendor} ${adapterInfo.architecture}`.trim();
  byId("gpu").append(
    element("li", "", adapterInfo.isFallbackAdapter ? "Slow: a software driver, not a GPU" : name || "Your GPU"),
    ...Object.entries(FEATURES).map(([label, feature]) =>
      element("li", features.has(feature) ? "passed" : "skipped", label)
    ),
  );
}

addEventListener("hashchange", showView);
showView();
try {
  showGpu(await env.webgpu.device);
} catch (error) {
  byId("no-gpu-reason").textContent = `${(error as Error).message.replace(/^./, (first) => first.toUpperCase())}.`;
  byId("no-gpu").hidden = false;
  for (const view of document.querySelectorAll("fieldset")) view.disabled = true;
}
if (byId("no-gpu").hidden) {
  const samples: { photo?: PhotoSamples; chat?: ChatSamples } = await fetch("samples.json")
    .then((response) => response.json()).catch(() => ({}));
  setUpBenchmark(new PhotoView(samples.photo), new ChatView(samples.chat));
}
