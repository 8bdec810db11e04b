/** Numbers as people write them. Nothing is guessed: a cell that could mean two things is refused. */

export type Mark = "." | ",";

/** As pandas, R, databases and spreadsheets write a gap, in any case. */
const MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"];
const TRUTHS = new Map([
  ["true", 1],
  ["false", 0],
]);
/** Its one separator could mark decimals or thousands. */
const DOUBTFUL = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
/** One stray `1,5` must not multiply a file's other numbers by a thousand. */
const WITNESSES = 3;

function grammar(mark: Mark, other: Mark): RegExp {
  const plain = `(\\d+([${mark}]\\d*)?|[${mark}]\\d+)(e[+-]?\\d+)?`;
  const grouped = `[1-9]\\d{0,2}(?<gap>[${other} '])\\d{3}(\\k<gap>\\d{3})*([${mark}]\\d*)?`;
  return new RegExp(`^[+-]?(${plain}|${grouped})$`, "i");
}
const GRAMMARS = { ".": grammar(".", ","), ",": grammar(",", ".") };

export function isMissing(cell: string): boolean {
  return MISSING.includes(cell.toLowerCase());
}

export function isSpreadsheetError(cell: string): boolean {
  return /^#([A-Z/0]+[!?]|GETTING_DATA)$/.test(cell);
}

function reading(cell: string, mark: Mark): number | undefined {
  const text = cell.replace(/\s/g, " ").replace("\u2212", "-").replaceAll("\u2019", "'");
  if (!GRAMMARS[mark].test(text)) return TRUTHS.get(text.toLowerCase());
  return Number(text.replace(mark === "." ? /[, ']/g : /[. ']/g, "").replace(",", "."));
}

export function isNumber(cell: string): boolean {
  return (reading(cell, ".") ?? reading(cell, ",")) !== undefined;
}

/** The decimal mark that all of these cells bear out, if any. */
export function decimalMark(cells: string[], delimiter: string): Mark | null {
  const [shown, doubtful] = [
    { ".": 0, ",": 0 },
    { ".": 0, ",": 0 },
  ];
  for (const cell of cells) {
    if (!/[.,]/.test(cell)) continue;
    const [point, comma] = [reading(cell, "."), reading(cell, ",")];
    if (DOUBTFUL.test(cell)) doubtful[cell.includes(".") ? "." : ","]++;
    else if ((point === undefined) !== (comma === undefined))
      shown[comma === undefined ? "." : ","]++;
  }
  if (shown["."] > 0 !== shown[","] > 0) {
    const [mark, other]: [Mark, Mark] = shown["."] ? [".", ","] : [",", "."];
    return shown[mark] >= Math.min(doubtful[other], WITNESSES) ? mark : null;
  }
  // Those who write decimal commas do not separate cells by commas.
  return delimiter === "," && !shown[","] && !doubtful[","] ? "." : null;
}

/** The value, NaN for a gap, or what is wrong and how to fix it. */
export function number(cell: string, mark: Mark | null): number | string {
  const [point, comma] = [reading(cell, "."), reading(cell, ",")];
  if (point === undefined && comma === undefined) {
    if (isMissing(cell)) return Number.NaN;
    if (cell.endsWith("%"))
      return "is a percentage, and 5% could stand for 5 or 0.05. Write a plain number";
    if (/^\([\d.,]+\)$|^[\d.,]+-$/.test(cell))
      return "may be a negative number, as accounts write one. Put a minus sign in front instead";
    return "is not a number. Write a plain one, with no unit or currency";
  }
  if (mark === null && DOUBTFUL.test(cell)) {
    return "is ambiguous: its separator could mark decimals or thousands. Choose the decimal mark";
  }
  const found = mark === null ? (point ?? comma) : mark === "." ? point : comma;
  return found ?? `is not a number with a decimal ${mark === "." ? "point" : "comma"}. Correct it`;
}
