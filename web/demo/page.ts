// Building the page's elements. Whatever comes from a model or a file goes in as text, never as markup.
import type { Progress } from "wgnn";

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function duration(ms: number): string {
  return ms < 999.5 ? `${Number(ms.toPrecision(3))} ms` : `${(ms / 1e3).toFixed(ms < 1e4 ? 2 : 1)} s`;
}

export function percent(share: number): string {
  return share > 0 && share < 0.0005 ? "< 0.1%" : `${(100 * share).toFixed(1)}%`;
}

export function figure(value: string, meaning: string): HTMLElement {
  return element("div", "", element("b", "", value), element("small", "", meaning));
}

/** A name and a value above a bar that is `filled` from 0 to 1. */
export function shareRow(name: string, detail: string, value: string, filled: number): HTMLElement {
  const fill = element("div", "");
  fill.style.width = `${100 * filled}%`;
  const label = element("span", "", name, element("small", "", detail));
  label.title = `${name} ${detail}`;
  return element("div", "share", label, element("span", "", value), element("div", "bar", fill));
}

/** The line where one view says what it is doing, or what went wrong. */
export class Status {
  #turn: Promise<unknown> = Promise.resolve();

  constructor(readonly line: HTMLElement) {}

  say(...children: (Node | string)[]): void {
    this.line.classList.remove("failed");
    this.line.replaceChildren(...children);
  }

  progress({ url, loaded, total }: Progress): void {
    const bar = element("progress", "");
    if (total) bar.value = loaded / total;
    const size = `${(loaded / 1e6).toFixed(0)}${total ? ` of ${(total / 1e6).toFixed(0)}` : ""} MB`;
    this.say(`Downloading ${url.split("/").at(-1)}: ${size}`, bar);
  }

  /** Runs a job after those before it, and shows its failure. */
  attempt(job: () => Promise<void>): Promise<unknown> {
    return this.#turn = this.#turn.then(async () => {
      this.line.ariaBusy = "true";
      try {
        await job();
        this.say();
      } catch (error) {
        this.say((error as Error).message);
        this.line.classList.add("failed");
      }
      this.line.ariaBusy = "false";
    });
  }
}

/** Files may be dropped anywhere on a view, or chosen in its drop zone. */
export function onFiles(view: HTMLElement, take: (files: File[]) => void): void {
  const input = view.querySelector<HTMLInputElement>("input[type=file]")!;
  input.addEventListener("change", () => {
    take([...input.files!]);
    input.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"] as const) {
    addEventListener(type, (event) => {
      event.preventDefault();
      view.classList.toggle("dragging", type === "dragover");
      if (type === "drop" && !view.hidden && event.dataTransfer?.files.length) take([...event.dataTransfer.files]);
    });
  }
}
