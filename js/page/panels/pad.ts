/** A digit, drawn with a pointer or with keys. */

import { context, element } from "../dom.ts";
import { InputError, type Panel } from "../job.ts";
import { type Geometry, preview, values } from "./pixels.ts";

const [SIDE, STROKE, STEP] = [280, 22, 14];
/** MNIST fits a digit in 20 of its 28 pixels, with its centre of mass in the middle. */
const FILLED = 20 / 28;
const MOVES: Record<string, Point> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

type Point = [number, number];

/** Returns whether there is any ink. */
function centre(pad: HTMLCanvasElement, target: HTMLCanvasElement): boolean {
  const { data } = context(pad).getImageData(0, 0, SIDE, SIDE);
  let [left, right, top, bottom, mass, sumX, sumY] = [SIDE, 0, SIDE, 0, 0, 0, 0];
  for (let at = 0; at < SIDE * SIDE; at++) {
    const [ink, x, y] = [data[4 * at + 3] ?? 0, at % SIDE, Math.floor(at / SIDE)];
    if (!ink) continue;
    [left, right, top, bottom] = [
      Math.min(left, x),
      Math.max(right, x + 1),
      Math.min(top, y),
      Math.max(bottom, y + 1),
    ];
    [mass, sumX, sumY] = [mass + ink, sumX + ink * (x + 0.5), sumY + ink * (y + 0.5)];
  }
  const [pen, { width, height }] = [context(target), target];
  pen.fillRect(0, 0, width, height);
  if (!mass) return false;
  const zoom = (FILLED * width) / Math.max(right - left, bottom - top);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(
    pad,
    width / 2 - (zoom * sumX) / mass,
    height / 2 - (zoom * sumY) / mass,
    zoom * SIDE,
    zoom * SIDE,
  );
  return true;
}

export function padPanel(shape: Geometry): Panel {
  const pad = element("canvas", {
    class: "pad",
    width: `${SIDE}`,
    height: `${SIDE}`,
    tabindex: "0",
    role: "application",
    "aria-label": "Drawing pad",
    "aria-describedby": "pad-hint",
  });
  const [pen, cursor, small] = [context(pad), element("div", { class: "pen" }), preview(shape)];
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: STROKE, lineCap: "round" });
  let [place, down]: [Point, boolean] = [[SIDE / 2, SIDE / 2], false];

  const move = (to: Point, drawing: boolean) => {
    if (drawing) {
      pen.beginPath();
      pen.moveTo(...(down ? place : to));
      // A line of no length would leave no dot.
      pen.lineTo(to[0] + 0.01, to[1]);
      pen.stroke();
    }
    if (drawing || down) centre(pad, small.canvas);
    [place, down] = [to, drawing];
    cursor.classList.toggle("down", down);
    [cursor.style.left, cursor.style.top] = [
      `${(100 * to[0]) / SIDE}%`,
      `${(100 * to[1]) / SIDE}%`,
    ];
  };
  const pointed = ({ offsetX, offsetY }: PointerEvent): Point => [
    (offsetX * SIDE) / pad.clientWidth,
    (offsetY * SIDE) / pad.clientHeight,
  ];
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    down = false;
    move(pointed(event), true);
  };
  pad.onpointermove = (event) =>
    pad.hasPointerCapture(event.pointerId) && move(pointed(event), true);
  pad.onlostpointercapture = pad.onblur = () => move(place, false);
  pad.onkeydown = (event) => {
    const step = MOVES[event.key];
    const within = (axis: 0 | 1) =>
      Math.min(Math.max(place[axis] + STEP * (step?.[axis] ?? 0), 0), SIDE);
    if (step) move([within(0), within(1)], down);
    else if (event.key === " ") move(place, !down);
    else if (event.key === "Enter") pad.closest("form")?.requestSubmit();
    else return;
    event.preventDefault();
  };

  const clear = element("button", { type: "button", class: "quiet" }, "Clear");
  const wipe = () => {
    pen.clearRect(0, 0, SIDE, SIDE);
    move([SIDE / 2, SIDE / 2], false);
    centre(pad, small.canvas);
  };
  clear.onclick = wipe;
  wipe();
  const hint =
    "Draw one digit. With a keyboard, the arrows move the pen and Space lifts or lowers it.";
  return {
    title: "Draw",
    action: "Encrypt and classify",
    content: [
      element(
        "div",
        { class: "pictures" },
        element("div", { class: "stage" }, pad, cursor),
        small.figure,
      ),
      element("p", { id: "pad-hint", class: "hint" }, hint),
      clear,
    ],
    read() {
      if (!centre(pad, small.canvas)) throw new InputError("Draw a digit first.", pad);
      return { batch: [values(small.canvas, shape, (level) => level / 255)], best: "The digit is" };
    },
  };
}
