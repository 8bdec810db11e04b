/** One image, from a file. */

import { context, element, field, select } from "../dom.ts";
import { InputError, type Panel } from "../job.ts";
import { type Geometry, preview, type Scale, values } from "./pixels.ts";

const IMAGENET = { mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225] };
const SCALES: Record<string, Scale> = {
  "0 to 1": (level) => level / 255,
  "0 to 255": (level) => level,
  "-1 to 1": (level) => level / 127.5 - 1,
  "ImageNet's mean and deviation": (level, channel) =>
    (level / 255 - (IMAGENET.mean[channel] ?? 0)) / (IMAGENET.deviation[channel] ?? 1),
};

/** A compiled range is the samples' own, widened 1.5 times and rounded outward. */
function usualScale([low, high]: [number, number]): string {
  const white = [1, 255].find((x) => -0.3 * x <= low && low <= 0 && x <= high && high <= 1.3 * x);
  return white ? `0 to ${white}` : "";
}

function paint(
  canvas: HTMLCanvasElement,
  image: ImageBitmap,
  crop: boolean,
  grey: boolean,
  invert: boolean,
): void {
  const [{ width, height }, pen] = [canvas, context(canvas)];
  const zoom = Math.max(width / image.width, height / image.height);
  const [across, down] = crop ? [zoom * image.width, zoom * image.height] : [width, height];
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, width, height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(image, (width - across) / 2, (height - down) / 2, across, down);
  const pixels = pen.getImageData(0, 0, width, height);
  for (let at = 0; at < pixels.data.length; at += 4) {
    const [r = 0, g = 0, b = 0] = pixels.data.subarray(at, at + 3);
    // ITU-R 601, rounded as Pillow rounds it.
    const luma = (19595 * r + 38470 * g + 7471 * b + 0x8000) >> 16;
    pixels.data.set(
      (grey ? [luma, luma, luma] : [r, g, b]).map((x) => (invert ? 255 - x : x)),
      at,
    );
  }
  pen.putImageData(pixels, 0, 0);
}

export function imagePanel(shape: Geometry, range: [number, number]): Panel {
  const picker = element("input", { type: "file", accept: "image/*" });
  const names = Object.keys(SCALES).slice(0, shape.channels === 3 ? 4 : 3);
  const scale = select([["", "Choose…"], ...names.map((name): [string, string] => [name, name])]);
  scale.value = usualScale(range);
  const fit = select([
    ["crop", "Crop its middle"],
    ["stretch", "Stretch it"],
  ]);
  const tones = select([
    ["", "As they are"],
    ["invert", "Swap dark and light"],
  ]);
  const { canvas, figure } = preview(shape);
  figure.hidden = true;

  const load = async (): Promise<string[]> => {
    figure.hidden = true;
    const file = picker.files?.[0];
    if (!file) throw new InputError("Choose an image first.", picker);
    const image = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
      throw new InputError("The file is damaged, or not an image. Save it as PNG or JPEG.", picker);
    });
    paint(canvas, image, fit.value === "crop", shape.channels === 1, tones.value === "invert");
    const { width, height } = image;
    image.close();
    figure.hidden = false;
    const same = width === shape.width && height === shape.height;
    return same
      ? []
      : [
          `The image has ${width} × ${height} pixels, and was resized to ${shape.width} × ${shape.height}.`,
        ];
  };
  // `read` reports what is wrong.
  for (const control of [picker, fit, tones]) control.onchange = () => load().catch(() => {});

  const grey = shape.channels === 1 ? "It is made grey, and what" : "What";
  const settings = [
    field("Pixel values", scale, "From black to white, as in training"),
    field("If its shape differs", fit),
    field("Tones", tones),
  ];
  return {
    title: "Image",
    action: "Encrypt and predict",
    content: [
      field("Image", picker, `${grey} is transparent becomes white.`),
      element("div", { class: "fields" }, ...settings),
      figure,
    ],
    async read() {
      const [notes, chosen] = [await load(), SCALES[scale.value]];
      if (!chosen)
        throw new InputError(
          "The model does not show how pixels were scaled for it. Choose their values.",
          scale,
        );
      return {
        batch: [values(canvas, shape, chosen)],
        notes,
        best: "The largest output is number",
      };
    },
  };
}
