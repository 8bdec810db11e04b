/** Checks of options, for callers who have no type checker. */

import { printable, TenfoldError } from "./errors.ts";
import type { Refusal, Result, Results } from "./types.ts";

function invalid(name: string, value: unknown, wanted: string): TenfoldError {
  return new TenfoldError("range", `${name} is ${printable(value)}. Give ${wanted}.`);
}

/** A misspelled option, such as a floor of security, must not pass for its default. */
export function known(options: object, names: string[]): void {
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown !== undefined) throw invalid("an option", unknown, `one of ${names.join(", ")}`);
}

export function masks(errors: unknown = "raise"): boolean {
  if (errors !== "raise" && errors !== "mask") throw invalid("errors", errors, '"raise" or "mask"');
  return errors === "mask";
}

export function securityLevel(bits = 128): number {
  if (![128, 192, 256].includes(bits)) throw invalid("minSecurity", bits, "128, 192 or 256");
  return bits;
}

export function positive(name: string, value: number): number {
  if (typeof value !== "number" || !(value > 0)) throw invalid(name, value, "a positive number");
  return value;
}

export function whole(name: string, value: number): number {
  if (!Number.isSafeInteger(value) || value < 0) throw invalid(name, value, "a whole number");
  return value;
}

export function raiseFirst(refusals: Refusal[]): void {
  // A sample that was only lost with its group does not say what to correct.
  const first = refusals.find(({ cause }) => cause !== "group") ?? refusals[0];
  if (first) throw new TenfoldError("range", first.message);
}

/** As Python gives them: the one result, or an array of the results if there are several. */
export function returned({ outputs }: Results): Result[] {
  return outputs.length === 1 && outputs[0] ? outputs[0] : outputs;
}
