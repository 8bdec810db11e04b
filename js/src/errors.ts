/** The classes of Python's exceptions: `"range"` is `tenfold.RangeError`, and so on. */
export type ErrorKind =
  "format" | "key-mismatch" | "memory" | "range" | "security" | "service" | "shape" | "unsupported";

/** Every failure of this package. Its message names the cause and the fix. */
export class TenfoldError extends Error {
  override name = "TenfoldError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
  ) {
    super(message);
  }
}

/** A server could not be reached, or refused a request. */
export class ServiceError extends TenfoldError {
  override name = "ServiceError";

  constructor(
    message: string,
    /** The HTTP status, if there was an answer. */
    readonly status: number | null = null,
    /** The refusal's code, such as `"unauthorized"`, if it was Tenfold's. */
    readonly code = "",
    /** The seconds that the server asked to be left alone. */
    readonly retryAfter = 0,
  ) {
    super("service", message);
  }
}

/** Text from a server must not steer a terminal, or reverse what is shown around it. */
export function printable(text: unknown): string {
  return String(text)
    .slice(0, 500)
    .replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "?");
}

export function quoted(name: string): string {
  return `'${printable(name)}'`;
}

/** A number of bytes, for people. */
export function readable(bytes: number): string {
  const unit = ["B", "kB", "MB", "GB"].findIndex((_, index) => bytes < 999.5 * 1000 ** index);
  const power = unit < 0 ? 4 : unit;
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
