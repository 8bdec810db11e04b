/** Shows what was decrypted. */

import type { Cell, Result, Run, Spec } from "../src/index.ts";
import { writeCsv } from "./csv/write.ts";
import { download, element, plural, shown } from "./dom.ts";
import { explain, type Job, type Rows } from "./job.ts";

const [ROWS_SHOWN, COLUMNS_SHOWN, FAULTS_SHOWN] = [100, 24, 20];

/** One value of each sample's results. */
interface Place {
  name: string;
  /** Its class, or its index. */
  part: string;
  isLabel: boolean;
  of(sample: number): Cell;
}

function paths(result: Result | undefined): number[][] {
  if (!Array.isArray(result)) return [[]];
  return result.flatMap((item, index) => paths(item).map((path) => [index, ...path]));
}

function places({ outputs, labels }: Run, spec: Spec): Place[] {
  const named = outputs.map((samples, index) => ({
    name: spec.results[index] || "output",
    samples,
  }));
  return [...(labels ? [{ name: "label", samples: labels }] : []), ...named].flatMap(
    ({ name, samples }) => {
      const [all, isLabel] = [paths(samples.find((result) => result !== null)), samples === labels];
      const classes =
        !isLabel && !spec.pairwise && all.length === spec.classes?.length ? spec.classes : null;
      return all.map((path, index) => {
        const part = all.length === 1 ? "" : String(classes?.[index] ?? path.join(", "));
        const of = (sample: number) =>
          (path.reduce((result, at) => (result as Result[] | null)?.[at], samples[sample]) ??
            null) as Cell;
        return { name: part || classes ? `${name}[${part}]` : name, part, isLabel, of };
      });
    },
  );
}

/** To the digits that the model's error leaves some meaning in. */
function rounded(value: Cell, spec: Spec, isLabel = false): string {
  if (typeof value !== "number" || isLabel || Number.isInteger(value)) return shown(value ?? "");
  const error = Math.min(
    ...spec.outputs.map((x) => (Number.isFinite(x.error) ? x.error : x.tolerance)),
  );
  const decimals = Math.min(Math.max(Math.ceil(-Math.log10(error)), 3), 12);
  return Math.abs(value) < 1e4 ? value.toFixed(decimals) : String(Number(value.toPrecision(8)));
}

function one(all: Place[], spec: Spec, best: string | undefined): (HTMLElement | null)[] {
  const [labels, scores] = [all.filter((x) => x.isLabel), all.filter((x) => !x.isLabel)];
  const numbers = scores.map((place) => Number(place.of(0)));
  const comparable =
    spec.results.length === 1 && scores.length > 1 && numbers.every(Number.isFinite);
  const [low, high] = [
    numbers.reduce((a, b) => Math.min(a, b), 0),
    numbers.reduce((a, b) => Math.max(a, b), -Infinity),
  ];
  const headline = labels.length > 0 || scores.length > 1 ? labels : scores;
  let [lead, answer] = ["", headline.map((x) => rounded(x.of(0), spec, x.isLabel)).join(", ")];
  if (!answer && best && comparable)
    [lead, answer] = [best, shown(scores[numbers.indexOf(high)]?.part)];

  const lines = scores.slice(0, 10 * ROWS_SHOWN).map((place, index) => {
    const bar = element("div");
    bar.style.width = `${(100 * ((numbers[index] ?? 0) - low)) / (Math.max(high, 0) - low || 1)}%`;
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, shown(comparable ? place.part : place.name)),
      element("td", { class: "number" }, rounded(place.of(0), spec)),
      comparable ? element("td", { class: "bar" }, bar) : null,
    );
  });
  const cut =
    scores.length > lines.length
      ? `These are the first ${lines.length} of ${scores.length} values.`
      : "";
  return [
    lead ? element("p", {}, lead) : null,
    answer ? element("p", { id: "answer", class: "answer" }, answer) : null,
    headline === scores ? null : scrolling(element("table", {}, element("tbody", {}, ...lines))),
    cut ? element("p", { class: "hint" }, cut) : null,
  ];
}

function scrolling(table: HTMLElement): HTMLElement {
  return element(
    "div",
    { class: "scroll", tabindex: "0", role: "region", "aria-label": "Values" },
    table,
  );
}

function many(all: Place[], run: Run, spec: Spec, rows: Rows): (HTMLElement | null)[] {
  const faults = new Map(
    run.refusals.map((refusal) => [refusal.sample, explain(refusal, spec.columns, rows)]),
  );
  const header = ["row", ...rows.carried.map(({ name }) => name), ...all.map(({ name }) => name)];
  const given = (sample: number) => [
    rows.numbers[sample] ?? null,
    ...rows.carried.map(({ cells }) => cells[sample] ?? ""),
  ];
  const file = (spreadsheet: boolean) => () => {
    const body = rows.numbers.map((_, at) => [
      ...given(at),
      ...all.map((place) => place.of(at)),
      faults.get(at) ?? null,
    ]);
    const table = [[...header, "error"], ...body].map((line) =>
      faults.size ? line : line.slice(0, -1),
    );
    return new Blob([writeCsv(table, rows, spreadsheet)], { type: "text/csv" });
  };

  // The results matter more than the columns that are carried along.
  const carried = Math.min(rows.carried.length, 2);
  const visible = all.slice(0, COLUMNS_SHOWN);
  const line = (tag: "th" | "td", cells: string[]) =>
    element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const lines = rows.numbers.slice(0, ROWS_SHOWN).map((_, sample) => {
    const values = visible.map((place) =>
      faults.has(sample) ? "–" : rounded(place.of(sample), spec, place.isLabel),
    );
    return line("td", [
      ...given(sample)
        .slice(0, 1 + carried)
        .map(shown),
      ...values,
    ]);
  });
  const head = line(
    "th",
    [...header.slice(0, 1 + carried), ...visible.map(({ name }) => name)].map(shown),
  );
  const [total, messages] = [rows.numbers.length, [...new Set(faults.values())]];
  const more =
    messages.length > FAULTS_SHOWN
      ? [`… and ${messages.length - FAULTS_SHOWN} more, which the download lists.`]
      : [];
  const items = [...messages.slice(0, FAULTS_SHOWN), ...more].map((message) =>
    element("li", {}, shown(message)),
  );
  const partial =
    total > lines.length || all.length > visible.length || rows.carried.length > carried;
  return [
    element(
      "p",
      { id: "summary" },
      `${(total - faults.size).toLocaleString("en")} of ${plural(total, "row")} scored.`,
    ),
    items.length > 0 ? element("ul", { id: "faults", class: "error" }, ...items) : null,
    scrolling(element("table", {}, element("thead", {}, head), element("tbody", {}, ...lines))),
    partial
      ? element("p", { class: "hint" }, "This is part of the table. The download has all of it.")
      : null,
    download("Download CSV", "results.csv", file(false)),
    download("Download for a spreadsheet", "results.csv", file(true)),
  ];
}

export function resultView(run: Run, spec: Spec, { rows, notes = [], best }: Job): HTMLElement[] {
  const all = places(run, spec);
  return [
    element("h2", {}, "The result"),
    ...(rows ? many(all, run, spec, rows) : one(all, spec, best)),
    ...notes.map((note) => element("p", { class: "hint note" }, shown(note))),
  ].filter((part) => part !== null);
}
