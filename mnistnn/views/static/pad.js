// The drawing area: strokes from a pointer or the keyboard, or else a photo.
const PEN_WIDTH = 16;
const KEY_STEP = 20;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const bytesOf = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

export class Pad {
  strokes = [];
  photo = null; // { file, bitmap }; no bitmap if the browser cannot show that format
  #down = new Map(); // the stroke that each pointer, or the keyboard, is drawing

  constructor(canvas, pen, onChange) {
    Object.assign(this, { canvas, pen, onChange, place: [canvas.width / 2, canvas.height / 2] });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#begin(event.pointerId, this.#pointOf(event));
    });
    canvas.addEventListener("pointermove", (event) => {
      // The browser reports once a frame, and keeps the points between for those who ask.
      const points = [...event.getCoalescedEvents(), event].map((each) => this.#pointOf(each));
      this.#extend(event.pointerId, ...points);
    });
    canvas.addEventListener("lostpointercapture", (event) => this.#down.delete(event.pointerId));
    canvas.addEventListener("keydown", (event) => this.#press(event));
    this.#paint();
  }

  get empty() {
    return !this.photo && !this.strokes.length;
  }

  /** What the server should read: the photo's own file, or the drawing as a PNG. */
  picture() {
    // toBlob would wait until the browser is idle, which it is not while someone draws.
    return this.photo?.file ?? bytesOf(this.canvas.toDataURL().split(",")[1]);
  }

  /** Where the picture lies on the canvas: a picture's pixel (x, y) is at (left + scale x, top + scale y). */
  get placement() {
    const picture = this.photo ? this.photo.bitmap : this.canvas;
    if (!picture) return null;
    const { width, height } = this.canvas;
    const scale = Math.min(width / picture.width, height / picture.height);
    return { scale, left: (width - scale * picture.width) / 2, top: (height - scale * picture.height) / 2 };
  }

  reset(strokes = [], photo = null) {
    this.photo?.bitmap?.close();
    Object.assign(this, { strokes, photo });
    this.#down.clear();
    this.#changed();
  }

  undo() {
    this.reset(this.strokes.slice(0, -1));
  }

  async open(file) {
    this.reset([], { file, bitmap: await createImageBitmap(file).catch(() => null) });
  }

  #pointOf({ clientX, clientY }) {
    const { left, top, width } = this.canvas.getBoundingClientRect();
    return [clientX - left, clientY - top].map((offset) => (offset * this.canvas.width) / width);
  }

  #begin(hand, point) {
    this.photo = null;
    this.strokes.push([point]);
    this.#down.set(hand, this.strokes.at(-1));
    this.#changed();
  }

  #extend(hand, ...points) {
    if (this.#down.get(hand)?.push(...points)) this.#changed();
  }

  #press(event) {
    const arrow = ARROWS[event.key];
    if (arrow) {
      const ends = [this.canvas.width, this.canvas.height];
      this.place = this.place.map((at, axis) => Math.max(0, Math.min(ends[axis], at + KEY_STEP * arrow[axis])));
      this.#extend("keys", this.place);
    } else if (event.key === " " || event.key === "Enter") {
      if (!event.repeat && !this.#down.delete("keys")) this.#begin("keys", this.place);
    } else return;
    event.preventDefault();
    this.#showPen();
  }

  #showPen() {
    this.pen.style.left = `${(100 * this.place[0]) / this.canvas.width}%`;
    this.pen.style.top = `${(100 * this.place[1]) / this.canvas.height}%`;
    this.pen.classList.toggle("down", this.#down.has("keys"));
  }

  #changed() {
    this.#paint();
    this.onChange();
  }

  #paint() {
    const context = this.canvas.getContext("2d", { willReadFrequently: true });
    Object.assign(context, { fillStyle: "white", lineWidth: PEN_WIDTH, lineCap: "round", lineJoin: "round" });
    context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    this.canvas.classList.toggle("photo", Boolean(this.photo?.bitmap));
    if (this.photo?.bitmap) {
      const { scale, left, top } = this.placement;
      const { bitmap } = this.photo;
      context.imageSmoothingQuality = "high";
      context.drawImage(bitmap, left, top, scale * bitmap.width, scale * bitmap.height);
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
