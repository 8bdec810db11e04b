/** The text of a cell or a field, as a value of its column. */

import type { Cell, Column } from "../../src/index.ts";
import { isMissing, isSpreadsheetError, type Mark, number } from "./numbers.ts";

/** `wrong` ends a sentence about the cell. */
export type Parsed = { value: Cell } | { wrong: string };

/** What names that differ only in case, spaces, `_` or `-` have in common. */
export function folded(name: string): string {
  return name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/(?<=[\p{L}\p{N}])-(?=[\p{L}\p{N}])|[\s_]/gu, "")
    .replace(/^#+/, "");
}

function composed(text: string): string {
  return text.normalize("NFC").replaceAll("\xa0", " ").trim();
}

/** Whether its cells are read as numbers, even if those are categories. */
export function isNumeric({ type, categories }: Column): boolean {
  return type !== "text" && !categories.some((category) => typeof category === "string");
}

export function parser(column: Column, mark: Mark | null): (cell: string) => Parsed {
  const texts = [...column.categories, column.marker].filter((x) => typeof x === "string");
  const exact = new Map([
    ...texts.map((x) => [composed(x), x] as const),
    ...texts.map((x) => [x, x] as const),
  ]);
  const alike = new Set(texts.map(folded));
  const figures = new Set(texts.map((x) => number(x, ".")).filter(Number.isFinite));
  const numeric = isNumeric(column);
  return (cell) => {
    const known = exact.get(cell) ?? exact.get(composed(cell));
    if (known !== undefined) return { value: known };
    if (isSpreadsheetError(cell))
      return { wrong: "is a spreadsheet's error, and not a value. Correct its formula" };
    if (column.type === "text") return { value: cell };
    if (isMissing(cell)) return { value: null };
    if (numeric) {
      // A long code must match its category exactly.
      if (column.type === "category" && /^-?\d{16,18}$/.test(cell)) return { value: BigInt(cell) };
      const value = number(cell, mark);
      return typeof value === "string" ? { wrong: value } : { value };
    }
    // A model that takes unknown categories would give these no weight, and say nothing.
    if (alike.has(folded(cell)))
      return { wrong: "differs from a known category only in case or spacing. Respell it" };
    if (figures.has(number(cell, "."))) {
      return {
        wrong:
          "is a known category only as a number, as when a spreadsheet drops leading zeros. Keep the column as text",
      };
    }
    return { value: cell };
  };
}

/** Whether the model takes the value as a category that it does not know. */
export function isUnknown(column: Column, value: Cell): boolean {
  const comparable = (x: Cell | undefined) =>
    typeof x === "boolean" || typeof x === "bigint" ? Number(x) : x;
  const same = (known: Cell | undefined) => comparable(known) === comparable(value);
  return column.lenient && value !== null && !column.categories.some(same) && !same(column.marker);
}
