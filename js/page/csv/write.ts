/** Results as CSV, as `tenfold predict` writes them. Text stays text, and never becomes a formula. */

import Papa from "papaparse";
import type { Cell } from "../../src/index.ts";
import type { Rows } from "../job.ts";

/** A spreadsheet that splits at another delimiter starts a cell there too. */
const FORMULA = /(^|[,;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])/g;
const SIGNED_NUMBER = /^[+-]\d+(\.\d+)?$/;
/** What a spreadsheet could take for a number, a date or a truth value. It keeps 15 digits. */
const CONVERTIBLE = /^(?![1-9]\d{0,10}$|0$)(?=.*\d|true$|false$)[\p{L}\p{N}_ .,:/+()%$-]{1,255}$/iu;

/** With `spreadsheet`, it has the separators of the user's file, and `007` keeps its zeros. */
export function writeCsv(table: Cell[][], rows: Rows, spreadsheet: boolean): string {
  const comma = spreadsheet && rows.decimalComma;
  const written = (cell: Cell): string => {
    if (typeof cell === "number" && !Number.isInteger(cell)) {
      return String(Number(cell.toPrecision(12))).replace(".", comma ? "," : ".");
    }
    if (cell === null || typeof cell === "number" || typeof cell === "boolean")
      return String(cell ?? "");
    const text = String(cell).replaceAll("\0", "");
    if (spreadsheet && CONVERTIBLE.test(text)) return `="${text}"`;
    return SIGNED_NUMBER.test(text) ? text : text.replace(FORMULA, "$1'");
  };
  const delimiter = comma || (spreadsheet && rows.delimiter === ";") ? ";" : ",";
  return `${spreadsheet ? "\ufeff" : ""}${Papa.unparse(
    table.map((row) => row.map(written)),
    { delimiter },
  )}\r\n`;
}
