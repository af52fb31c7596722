// The drawing area: strokes from a pointer or the keyboard, or else a photo. Every change can be undone.
const PEN_WIDTH = 16;
const KEY_STEP = 20;
const DRAG = 20; // a pointer that moves less than this over a photo has only clicked
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const bytesOf = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

export class Pad {
  strokes = [];
  photo = null; // { bytes, image, width, height }: the file, a preview of it, and its size when upright
  version = 0; // rises whenever something leaves the pad, which makes an answer that is under way worthless
  #history = []; // the strokes and the photo before each change
  #drawing = new Map(); // the stroke that each pointer, or the keyboard, is drawing
  #pressed = null; // where a pointer went down on the photo

  constructor(canvas, pen, { onChange, onPick }) {
    Object.assign(this, { canvas, pen, onChange, penAt: [canvas.width / 2, canvas.height / 2] });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      if (this.photo) this.#pressed = this.#pointOf(event);
      else this.#begin(event.pointerId, this.#pointOf(event));
    });
    canvas.addEventListener("pointermove", (event) => {
      // A browser reports once a frame. Most keep the points between for those who ask.
      const points = [...(event.getCoalescedEvents?.() ?? []), event].map((each) => this.#pointOf(each));
      // A finger that moves over a photo is scrolling the page.
      if (this.#pressed && event.pointerType !== "touch" && Math.hypot(...points.at(-1).map((at, axis) => at - this.#pressed[axis])) > DRAG) {
        this.#begin(event.pointerId, this.#pressed);
      }
      this.#extend(event.pointerId, ...points);
    });
    for (const type of ["pointerup", "pointercancel"]) {
      canvas.addEventListener(type, (event) => {
        const { scale, left, top } = this.#placement;
        if (this.#pressed && type === "pointerup") onPick([(this.#pressed[0] - left) / scale, (this.#pressed[1] - top) / scale]);
        this.#pressed = null;
        this.#drawing.delete(event.pointerId);
      });
    }
    canvas.addEventListener("keydown", (event) => this.#press(event));
    this.#paint();
  }

  get empty() {
    return !this.photo && !this.strokes.length;
  }

  /** What the server should read: the photo's own file, or the drawing as a PNG. */
  picture() {
    // toBlob would wait until the browser is idle, which it is not while someone draws.
    return this.photo?.bytes ?? bytesOf(this.canvas.toDataURL().split(",")[1]);
  }

  /** Fills another canvas with a box of the picture, and what lies around it. */
  enlarge([x0, y0, x1, y1], target) {
    const source = this.photo?.image ?? this.canvas;
    const detail = source.width / (this.photo ?? this.canvas).width; // a photo's preview is smaller than the photo
    const scale = 0.6 * Math.min(target.width / (x1 - x0), target.height / (y1 - y0));
    const context = target.getContext("2d");
    context.reset();
    context.translate(target.width / 2 - (scale * (x0 + x1)) / 2, target.height / 2 - (scale * (y0 + y1)) / 2);
    context.scale(scale / detail, scale / detail);
    context.drawImage(source, 0, 0);
  }

  /** From a box in the picture's pixels to its place on the pad, as CSS. */
  place([x0, y0, x1, y1]) {
    const { scale, left, top } = this.#placement;
    const across = (pixels) => `${(100 * pixels) / this.canvas.width}%`;
    const down = (pixels) => `${(100 * pixels) / this.canvas.height}%`;
    return {
      left: across(left + scale * x0),
      top: down(top + scale * y0),
      width: across(scale * (x1 - x0)),
      height: down(scale * (y1 - y0)),
    };
  }

  /** Shows a photo that has been read already. */
  open(photo) {
    this.#remember();
    this.#replace([], photo);
  }

  clear() {
    if (!this.empty) this.#remember();
    this.#replace([], null);
    this.onChange();
  }

  /** Changes nothing, but makes any answer that is under way worthless. */
  keep() {
    this.#replace(this.strokes, this.photo);
    this.onChange();
  }

  undo() {
    if (!this.#history.length) return;
    this.#replace(...this.#history.pop());
    this.onChange();
  }

  /** A picture's pixel (x, y) is at (left + scale x, top + scale y) on the canvas. */
  get #placement() {
    const [picture, { width, height }] = [this.photo ?? this.canvas, this.canvas];
    const scale = Math.min(width / picture.width, height / picture.height);
    return { scale, left: (width - scale * picture.width) / 2, top: (height - scale * picture.height) / 2 };
  }

  #remember() {
    this.#history.push([[...this.strokes], this.photo]);
  }

  #replace(strokes, photo) {
    Object.assign(this, { strokes, photo, version: this.version + 1 });
    this.#pressed = null;
    this.#drawing.clear();
    this.#paint();
  }

  #pointOf({ clientX, clientY }) {
    const { left, top, width } = this.canvas.getBoundingClientRect();
    return [clientX - left, clientY - top].map((offset) => (offset * this.canvas.width) / width);
  }

  #begin(pointer, point) {
    this.#remember();
    if (this.photo) this.#replace([], null);
    this.strokes.push([]);
    this.#drawing.set(pointer, this.strokes.at(-1));
    this.#extend(pointer, point);
  }

  #extend(pointer, ...points) {
    if (!this.#drawing.get(pointer)?.push(...points)) return;
    this.#paint();
    this.onChange();
  }

  #press(event) {
    const arrow = ARROWS[event.key];
    if (arrow) {
      const ends = [this.canvas.width, this.canvas.height];
      this.penAt = this.penAt.map((at, axis) => Math.max(0, Math.min(ends[axis], at + KEY_STEP * arrow[axis])));
      this.#extend("keys", this.penAt);
    } else if (event.key === " " || event.key === "Enter") {
      if (!event.repeat && !this.#drawing.delete("keys")) this.#begin("keys", this.penAt);
    } else return;
    event.preventDefault();
    this.#showPen();
  }

  #showPen() {
    this.pen.style.left = `${(100 * this.penAt[0]) / this.canvas.width}%`;
    this.pen.style.top = `${(100 * this.penAt[1]) / this.canvas.height}%`;
    this.pen.classList.toggle("down", this.#drawing.has("keys"));
  }

  #paint() {
    const context = this.canvas.getContext("2d", { willReadFrequently: true });
    Object.assign(context, { fillStyle: "white", lineWidth: PEN_WIDTH, lineCap: "round", lineJoin: "round" });
    context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    this.canvas.classList.toggle("photo", Boolean(this.photo));
    if (this.photo) {
      const { scale, left, top } = this.#placement;
      context.imageSmoothingQuality = "high";
      context.drawImage(this.photo.image, left, top, scale * this.photo.width, scale * this.photo.height);
    }
    for (const stroke of this.strokes) {
      context.beginPath();
      context.moveTo(stroke[0][0] - 0.01, stroke[0][1]); // so that a single point leaves a dot
      for (const point of stroke) context.lineTo(...point);
      context.stroke();
    }
    this.#showPen();
  }
}
