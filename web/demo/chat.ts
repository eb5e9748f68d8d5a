// The view that chats with a language model whose turns are written as ChatML.
import type { InferenceSession } from "wgnn";
import { Choice } from "./choice.ts";
import { byId, duration, element, onFiles, Status } from "./page.ts";
import { Tokenizer } from "./tokenizer.ts";

export interface ChatSamples {
  model: string;
  tokenizer: string;
}

const SYSTEM = "You are a helpful assistant.", MOST_TOKENS = 512;

/** From the times at which the tokens came. The first is left out, since it waits for the prompt. */
export function tokenRate(times: number[]): string {
  return String(Number((1e3 * (times.length - 1) / (times.at(-1)! - times[0])).toPrecision(3)));
}

export class ChatView {
  model?: Choice;
  readonly #status = new Status(byId("chat-status"));
  readonly #log = byId("chat-log");
  #loadTokenizer?: () => Promise<string>;
  #tokenizer?: Tokenizer;
  #tokens: number[] = [];
  #answering?: AbortController;

  constructor(samples?: ChatSamples) {
    if (samples) this.#choose(new Choice(samples.model), async () => (await fetch(samples.tokenizer)).text());
    onFiles(byId("chat-view"), (files) => this.#status.attempt(() => this.#take(files)));
    byId("chat-clear").onclick = () => {
      this.#answering?.abort();
      this.#status.attempt(() => Promise.resolve(this.#clear()));
    };
    byId("chat-form").onsubmit = (event) => {
      event.preventDefault();
      if (this.#answering) this.#answering.abort();
      else this.#send();
    };
  }

  #clear(): void {
    this.#tokens = [];
    this.#log.replaceChildren();
  }

  #choose(model: Choice, loadTokenizer: () => Promise<string>): void {
    [this.model, this.#loadTokenizer, this.#tokenizer] = [model, loadTokenizer, undefined];
    byId("chat-model").textContent = `The model is ${model.name}.`;
    this.#clear();
  }

  async #take(files: File[]): Promise<void> {
    const [model, tokenizer] = [".onnx", "tokenizer.json"].map((end) => files.find(({ name }) => name.endsWith(end)));
    if (!model || !tokenizer) throw new Error("Drop the .onnx file and tokenizer.json together.");
    await this.model?.release();
    this.#choose(new Choice(model, files), () => tokenizer.text());
  }

  async #send(): Promise<void> {
    const input = byId<HTMLInputElement>("chat-text"), question = input.value.trim();
    if (!question) return;
    const { signal } = this.#answering = new AbortController();
    byId("chat-send").textContent = "Stop";
    await this.#status.attempt(async () => {
      if (!this.model) throw new Error("There is no model yet.");
      const tokenizer = this.#tokenizer ??= new Tokenizer(JSON.parse(await this.#loadTokenizer!()));
      input.value = "";
      this.#log.append(element("div", "user", question));
      await this.model.use(this.#status, (session) => this.#answer(session, tokenizer, question, signal));
    });
    this.#answering = undefined;
    byId("chat-send").textContent = "Send";
  }

  async #answer(session: InferenceSession, tokenizer: Tokenizer, question: string, signal: AbortSignal): Promise<void> {
    const [start, end] = ["<|im_start|>", "<|im_end|>"].map((name) => tokenizer.special(name));
    const closing = [end, ...tokenizer.encode("\n")], opening = (text: string) => [start, ...tokenizer.encode(text)];
    const tokens = this.#tokens.length ? [...this.#tokens] : [...opening(`system\n${SYSTEM}`), ...closing];
    tokens.push(...opening(`user\n${question}`), ...closing, ...opening("assistant\n"));

    const text = element("span", ""), speed = element("small", "", "…"), decoder = new TextDecoder();
    this.#log.append(element("div", "", text, speed));
    this.#status.say();
    const asked = performance.now(), times = [];
    for await (
      const token of session.generate(tokens, { maxTokens: MOST_TOKENS, temperature: 0.2, topP: 0.9, stop: end })
    ) {
      tokens.push(token);
      times.push(performance.now());
      text.append(decoder.decode(tokenizer.bytesOf(token), { stream: true }));
      const rate = times.length > 1 ? `, then ${tokenRate(times)} tokens a second` : "";
      speed.textContent = `First token after ${duration(times[0] - asked)}${rate}`;
      this.#log.scrollTop = this.#log.scrollHeight;
      if (signal.aborted) break;
    }
    this.#tokens = [...tokens, ...closing];
  }
}
