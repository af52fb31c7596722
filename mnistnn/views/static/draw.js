// Sends what is on the pad to the server, and shows what comes back.
import { Pad, bytesOf } from "./pad.js";

const byId = (id) => document.getElementById(id);
const { resting, uploadBytes, tooLarge } = JSON.parse(document.body.dataset.settings);
const pad = new Pad(byId("pad"), byId("pen"), read);
let busy = false;
let changes = 0;
let chosen = null;

async function post(address, body) {
  const response = await fetch(address, { method: "POST", body }).catch(() => {
    throw new Error("The server does not answer. Start it again with: mnistnn draw");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** One request at a time. Changes made meanwhile are read together when it returns. */
async function read() {
  changes += 1;
  byId("hint").hidden = !pad.empty;
  if (pad.empty) return rest("Nothing drawn yet");
  if (pad.photo) rest(`Reading ${pad.photo.file.name}…`);
  if (busy) return;
  busy = true;
  const [asked, { strokes }] = [changes, pad];
  const wanted = () => strokes === pad.strokes && !pad.empty; // not cleared or replaced meanwhile
  document.body.ariaBusy = "true";
  try {
    const reading = await post("read", pad.picture());
    if (wanted()) show(reading);
  } catch (error) {
    if (wanted()) rest(error.message, true);
  }
  busy = false;
  document.body.ariaBusy = "false";
  if (asked !== changes) read();
}

function rest(message, failed = false) {
  chosen = null;
  byId("answer").value = "";
  byId("digits").replaceChildren();
  byId("boxes").replaceChildren();
  say(message, failed);
  showBars(resting.bars, null);
  showInside(resting.inside);
  byId("layers").classList.add("resting");
}

function say(message, failed = false) {
  byId("message").textContent = message;
  byId("message").classList.toggle("error", failed);
}

function show({ text, digits, inside }) {
  if (!digits.length) return rest("Nothing to read here");
  byId("answer").value = text;
  byId("answer").classList.toggle("long", text.length > 4 || text.includes("\n"));
  const marked = pad.placement && (pad.photo || digits.length > 1);
  byId("boxes").replaceChildren(...(marked ? digits.map(box) : []));
  byId("digits").replaceChildren(...(digits.length > 1 ? digits.map(button) : []));
  choose(digits.at(-1), digits.length - 1);
  showInside(inside);
}

function box({ box: [x0, y0, x1, y1] }) {
  const { scale, left, top } = pad.placement;
  const across = (pixels) => `${(100 * pixels) / pad.canvas.width}%`;
  const down = (pixels) => `${(100 * pixels) / pad.canvas.height}%`;
  const element = document.createElement("div");
  Object.assign(element.style, {
    left: across(left + scale * x0),
    top: down(top + scale * y0),
    width: across(scale * (x1 - x0)),
    height: down(scale * (y1 - y0)),
  });
  return element;
}

function button(digit, index) {
  const element = document.createElement("button");
  Object.assign(element, { className: "button clipped", textContent: digit.label });
  element.addEventListener("click", async () => {
    choose(digit, index);
    try {
      const inside = await post("inside", bytesOf(digit.pixels));
      if (chosen === digit) showInside(inside);
    } catch (error) {
      say(error.message, true);
    }
  });
  return element;
}

function choose(digit, index) {
  chosen = digit;
  [...byId("digits").children].forEach((element, n) => (element.ariaPressed = n === index));
  [...byId("boxes").children].forEach((element, n) => element.classList.toggle("chosen", n === index));
  say(`${digit.confidence} sure${byId("digits").children.length ? ` of the ${digit.label}` : ""}`);
  showBars(digit.bars, digit.label);
}

/** One copy of a template for each item. Copies are kept between calls, so that nothing flickers. */
function fill(container, template, items, update) {
  items.forEach((item, index) => {
    if (!container.children[index]) container.append(byId(template).content.cloneNode(true));
    update(container.children[index], item);
  });
}

function showBars(bars, best) {
  fill(byId("bars"), "bar", bars, (row, { label, share, text }) => {
    const [name, bar, figure] = row.children;
    name.textContent = name.title = bar.ariaLabel = label;
    bar.value = share;
    figure.textContent = best === null ? "" : text;
    row.classList.toggle("best", label === best);
  });
}

function showInside({ prepared, layers }) {
  byId("prepared").src = prepared;
  byId("layers").classList.remove("resting");
  fill(byId("layers"), "layer", layers, (figure, { name, kind, size, picture }) => {
    figure.querySelectorAll("b, span").forEach((part, n) => (part.textContent = [name, kind, size][n]));
    Object.assign(figure.querySelector("img"), { src: picture, alt: `The activations of ${name}` });
  });
}

function open(file) {
  if (!file) return;
  if (file.size <= uploadBytes) return pad.open(file);
  pad.reset();
  say(tooLarge, true);
}

byId("clear").addEventListener("click", () => pad.reset());
byId("undo").addEventListener("click", () => pad.undo());
byId("open").addEventListener("click", () => byId("photo").click());
byId("photo").addEventListener("change", ({ target }) => {
  open(target.files[0]);
  target.value = ""; // so that the same file can be opened again
});
addEventListener("paste", (event) => open(event.clipboardData.files[0]));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") open(event.dataTransfer.files[0]);
  });
}
addEventListener("keydown", (event) => {
  if (event.key === "Escape") pad.reset();
  if (event.key === "z" && (event.ctrlKey || event.metaKey)) pad.undo();
});
read();
