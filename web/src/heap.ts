// Reading and writing WebAssembly's memory. A view of it lasts only until the memory grows, so none is kept.

export class Heap {
  memory!: WebAssembly.Memory;

  bytes(at: number, length: number): Uint8Array<ArrayBuffer> {
    return new Uint8Array(this.memory.buffer, at, length);
  }

  doubles(at: number, length: number): Float64Array {
    return new Float64Array(this.memory.buffer, at, length);
  }

  words(at: number, length: number): Uint32Array {
    return new Uint32Array(this.memory.buffer, at, length);
  }

  text(at: number): string {
    const all = new Uint8Array(this.memory.buffer);
    return new TextDecoder().decode(all.subarray(at, all.indexOf(0, at)));
  }

  /** Cuts a text that does not fit. */
  setText(at: number, room: number, text: string): void {
    const { written } = new TextEncoder().encodeInto(text, this.bytes(at, room - 1));
    this.bytes(at, room)[written] = 0;
  }
}
