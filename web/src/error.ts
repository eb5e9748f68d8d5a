// The error that a failed call rejects with.

/** wgnn's statuses, in the order of their numbers from 1. */
export const CODES = [
  "invalid",
  "unsupported",
  "io",
  "no-device",
  "out-of-memory",
  "device-lost",
  "internal",
  "cancelled",
] as const;

export type ErrorCode = typeof CODES[number];

export class WgnnError extends Error {
  override readonly name = "WgnnError";
  /** After "device-lost" the session is beyond use. After most others it goes on working. */
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return (error as Error | undefined)?.message ?? String(error);
}
