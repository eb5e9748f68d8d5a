// The model that a view has chosen, which is loaded when it is first needed, and again after a lost device or a crash.
import { InferenceSession, type SessionOptions, WgnnError } from "wgnn";
import type { Status } from "./page.ts";

export class Choice {
  readonly name: string;
  #session?: Promise<InferenceSession>;

  /** The other files may hold its weights. */
  constructor(
    readonly source: File | string,
    readonly others: File[] = [],
    readonly precision?: SessionOptions["precision"],
  ) {
    this.name = source instanceof File ? source.name : source.split("/").at(-1)!;
  }

  async use<T>(status: Status, job: (session: InferenceSession) => Promise<T>): Promise<T> {
    if (!this.#session) status.say(`Loading ${this.name}`);
    this.#session ??= InferenceSession.create(this.source, {
      precision: this.precision,
      externalData: this.others.map((data) => ({ path: data.name, data })),
      onProgress: (progress) => status.progress(progress),
    });
    const session = await this.#session.catch((error) => {
      this.#session = undefined;
      throw error;
    });
    try {
      return await job(session);
    } catch (error) {
      if (error instanceof WgnnError && ["device-lost", "internal"].includes(error.code)) await this.release();
      throw error;
    }
  }

  async release(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    await session?.then((loaded) => loaded.release(), () => {});
  }
}
