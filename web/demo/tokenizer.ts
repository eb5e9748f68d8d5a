// Byte-level BPE from a tokenizer.json, as SmolLM2, Qwen and GPT-2 use it. Special tokens are never read from text.

interface Step {
  type: string;
  pretokenizers?: Step[];
  pattern?: { Regex?: string };
  use_regex?: boolean;
  individual_digits?: boolean;
}

interface Description {
  model?: { type?: string; vocab: Record<string, number>; merges: (string | [string, string])[] };
  added_tokens?: { id: number; content: string }[];
  normalizer?: Step | null;
  pre_tokenizer?: Step | null;
}

const WORDS = /'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+/gu;

// In the vocabulary a printable byte stands for itself, and the others for the characters from U+0100 up.
const LETTERS: string[] = [];
for (let byte = 0, spare = 256; byte < 256; byte++) {
  const printable = (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  LETTERS.push(String.fromCharCode(printable ? byte : spare++));
}

function splitters(step: Step): RegExp[] {
  if (step.type === "Sequence") return step.pretokenizers!.flatMap(splitters);
  if (step.type === "Digits") return [step.individual_digits ? /\p{N}/gu : /\p{N}+/gu];
  if (step.type === "ByteLevel") return step.use_regex === false ? [] : [WORDS];
  if (step.type === "Split" && step.pattern?.Regex) return [new RegExp(step.pattern.Regex, "gu")];
  throw new Error(`The tokenizer has a step '${step.type}', which this page does not know.`);
}

/** The matches, and what lies between them. */
function split(text: string, pattern: RegExp): string[] {
  const cuts = [0, ...[...text.matchAll(pattern)].flatMap((match) => [match.index, match.index + match[0].length])];
  return cuts.map((start, i) => text.slice(start, cuts[i + 1])).filter(Boolean);
}

export class Tokenizer {
  readonly #ids: Map<string, number>;
  readonly #pieces: Map<number, string>;
  readonly #ranks: Map<string, number>;
  readonly #special: Map<string, number>;
  readonly #splitters: RegExp[];
  readonly #composes: boolean;

  constructor({ model, added_tokens = [], normalizer, pre_tokenizer }: Description) {
    if (model?.type !== "BPE" || !JSON.stringify(pre_tokenizer ?? "").includes("ByteLevel")) {
      throw new Error("This page reads only byte-level BPE tokenizers.");
    }
    this.#ids = new Map(Object.entries(model.vocab));
    this.#pieces = new Map([...this.#ids].map(([piece, id]) => [id, piece]));
    this.#ranks = new Map(model.merges.map((pair, rank) => [[pair].flat().join(" "), rank]));
    this.#special = new Map(added_tokens.map(({ id, content }) => [content, id]));
    this.#splitters = splitters(pre_tokenizer!);
    this.#composes = normalizer?.type === "NFC";
  }

  special(name: string): number {
    const id = this.#special.get(name);
    if (id === undefined) throw new Error(`The tokenizer has no ${name}, so the model is not one for ChatML.`);
    return id;
  }

  #merged(word: string): string[] {
    const parts = Array.from(new TextEncoder().encode(word), (byte) => LETTERS[byte]);
    for (;;) {
      const ranks = parts.map((part, i) => this.#ranks.get(`${part} ${parts[i + 1] ?? ""}`) ?? Infinity);
      const best = ranks.reduce((a, b) => Math.min(a, b)), at = ranks.indexOf(best);
      if (best === Infinity) return parts;
      parts.splice(at, 2, parts[at] + parts[at + 1]);
    }
  }

  encode(text: string): number[] {
    const whole = [this.#composes ? text.normalize() : text].filter(Boolean);
    const words = this.#splitters.reduce((parts, pattern) => parts.flatMap((part) => split(part, pattern)), whole);
    return words.flatMap((word) => this.#merged(word)).flatMap((piece) => this.#ids.get(piece) ?? []);
  }

  /** A character may be spread over several tokens. */
  bytesOf(id: number): Uint8Array {
    return Uint8Array.from(this.#pieces.get(id) ?? "", (letter) => LETTERS.indexOf(letter));
  }
}
