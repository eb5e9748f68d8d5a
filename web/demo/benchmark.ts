// The view that times the other views' models and checks the kernels, with a report to copy.
import { type InferenceSession, selftest } from "wgnn";
import { type ChatView, tokenRate } from "./chat.ts";
import { byId, duration, element, figure, Status } from "./page.ts";
import { type PhotoView, timeRuns } from "./photo.ts";

const TIMED_MS = 3000, PROMPT_TOKENS = 32, MOST_TOKENS = 128;

/** The time of the request, and then of each token. */
async function timeTokens(session: InferenceSession, first: number, maxTokens: number): Promise<number[]> {
  const prompt = Array.from({ length: PROMPT_TOKENS }, (_, i) => first + i), times = [performance.now()];
  for await (const _ of session.generate(prompt, { maxTokens })) {
    if (times.push(performance.now()) > 4 && times.at(-1)! - times[1] > TIMED_MS) break;
  }
  return times;
}

export function setUpBenchmark(photo: PhotoView, chat: ChatView): void {
  const status = new Status(byId("benchmark-status")), start = byId<HTMLButtonElement>("benchmark-start");
  const [figures, checks, copy] = ["figures", "checks", "copy"].map((name) => byId(`benchmark-${name}`));
  let report: string[] = [];

  function show(value: string, meaning: string): void {
    figures.append(figure(value, meaning));
    report.push(`${value}: ${meaning}`);
  }

  async function timeModels(): Promise<void> {
    await photo.model?.use(status, async (session) => {
      const name = photo.model!.name, feeds = await photo.feeds(session);
      status.say(`Timing ${name}`);
      await session.run(feeds);
      const { median, runs } = await timeRuns(session, feeds, TIMED_MS);
      show(duration(median), `a run of ${name} on ${Object.values(feeds)[0].dims.join("×")}; median of ${runs}`);
    });
    await chat.model?.use(status, async (session) => {
      const name = chat.model!.name;
      status.say(`Timing ${name}`);
      await timeTokens(session, 10, 3); // Plans and compiles.
      const [asked, ...times] = await timeTokens(session, 50, MOST_TOKENS);
      show(duration(times[0] - asked), `to the first token of ${name}, after a prompt of ${PROMPT_TOKENS}`);
      show(tokenRate(times), `tokens a second, over the next ${times.length - 1}`);
    });
  }

  async function checkKernels(): Promise<void> {
    status.say("Checking the kernels");
    const counts = { passed: 0, failed: 0, skipped: 0 };
    for await (const { name, outcome, message } of selftest()) {
      counts[outcome]++;
      checks.append(element("li", outcome, outcome === "failed" ? `${name}: ${message}` : name));
      if (outcome === "failed") report.push(`failed: ${name}: ${message}`);
    }
    show(
      `${counts.passed} of ${counts.passed + counts.failed}`,
      `checks pass; ${counts.skipped} need what this GPU lacks`,
    );
  }

  copy.onclick = () => status.attempt(() => navigator.clipboard.writeText(report.join("\n")));
  start.onclick = async () => {
    const gpu = [...byId("gpu").querySelectorAll("li:not(.skipped)")].map((tag) => tag.textContent);
    report = [`wgnn on ${gpu.join(", ")}`, navigator.userAgent];
    for (const list of [figures, checks]) list.replaceChildren();
    start.disabled = copy.hidden = true;
    await status.attempt(() => timeModels().finally(checkKernels));
    start.disabled = copy.hidden = false;
  };
}
