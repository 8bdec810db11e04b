/** How the pixels of a canvas become a model's input. */

import type { Spec } from "../../src/index.ts";
import { context, element } from "../dom.ts";

/** A vector of fewer values is more likely a table than a square picture. */
const LEAST_FLAT_SIDE = 16;

export interface Geometry {
  width: number;
  height: number;
  channels: number;
  channelsFirst: boolean;
}

/** From a level of 0 to 255, and its channel, to the model's value. */
export type Scale = (level: number, channel: number) => number;

/** It is null unless the model takes one input, whose shape is that of an image. */
export function geometry({ arguments: [only, ...others], columns }: Spec): Geometry | null {
  if (!only?.range || others.length > 0) return null;
  const [a = 0, b = 0, c = 0] = only.shape;
  const grey = (height: number, width: number) => ({
    width,
    height,
    channels: 1,
    channelsFirst: false,
  });
  if (only.shape.length === 1) {
    const side = Math.sqrt(a);
    return Number.isInteger(side) && side >= LEAST_FLAT_SIDE && !columns?.[0]?.name
      ? grey(side, side)
      : null;
  }
  if (only.shape.length === 2) return Math.min(a, b) >= 8 ? grey(a, b) : null;
  const [first, last] = [[1, 3].includes(a), [1, 3].includes(c)];
  if (only.shape.length !== 3 || first === last) return null;
  return first
    ? { channels: a, height: b, width: c, channelsFirst: true }
    : { height: a, width: b, channels: c, channelsFirst: false };
}

/** What the model is given, for the user to see. */
export function preview({ width, height }: Geometry): {
  canvas: HTMLCanvasElement;
  figure: HTMLElement;
} {
  const canvas = element("canvas", {
    class: "preview",
    width: `${width}`,
    height: `${height}`,
    role: "img",
    "aria-label": "The model's input",
  });
  const caption = element(
    "figcaption",
    { class: "hint" },
    `The model's ${width} × ${height} pixels`,
  );
  return { canvas, figure: element("figure", {}, canvas, caption) };
}

export function values(canvas: HTMLCanvasElement, shape: Geometry, scale: Scale): Float64Array {
  const { width, height, channels, channelsFirst } = shape;
  const { data } = context(canvas).getImageData(0, 0, width, height);
  const area = width * height;
  return Float64Array.from({ length: area * channels }, (_, at) => {
    const [pixel, channel] = channelsFirst
      ? [at % area, Math.floor(at / area)]
      : [Math.floor(at / channels), at % channels];
    return scale(data[4 * pixel + channel] ?? 0, channel);
  });
}
