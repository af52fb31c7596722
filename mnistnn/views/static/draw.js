// Sends what is on the pad to the server, and hands what comes back to the display.
import * as display from "./display.js";
import { Pad, bytesOf } from "./pad.js";

const SLOW = 700; // milliseconds without an answer, after which the old one is taken down
const SILENT = 5000; // and after which the server may be suspended
const WATCH = 2000; // milliseconds between looks at whether the server has been restarted

const byId = (id) => document.getElementById(id);
const { blank, uploadBytes, tooLarge } = JSON.parse(document.body.dataset.settings);
const pad = new Pad(byId("pad"), byId("pen"), { onChange: changed, onPick: pick });
let shown = blank; // the server's answer that is on show
let selected = null; // the one of its digits that is being looked into
let chosenBox = null; // that of the digit that the user chose, to find it again in the next answer
let opening = false; // whether a photo is being read that is not on the pad yet
let reading = false; // whether the pad is being read
let changes = 0; // to the pad, so far
let requests = 0; // under way
let refusal = ""; // of a file; it stays on show until the next change, whatever answers come in meanwhile

class ServerDown extends Error {}

async function post(address, body) {
  const command = `${shown.model.command} --port ${location.port || 80}`;
  const { version } = pad; // once the pad is cleared, this request has nothing more to say
  const timers = [
    setTimeout(() => version === pad.version && showNothing("Reading…"), SLOW),
    setTimeout(() => display.warn(`No answer yet. Is the server suspended? It was started with: ${command}`), SILENT),
  ];
  document.body.ariaBusy = ++requests > 0;
  try {
    const response = await fetch(address, { method: "POST", body });
    return { status: response.status, ...(await response.json()) };
  } catch {
    throw new ServerDown(`The server does not answer. Start it again with: ${command}`);
  } finally {
    timers.forEach(clearTimeout);
    document.body.ariaBusy = --requests > 0;
    display.warn(refusal);
  }
}

function changed() {
  refusal = "";
  read();
}

function refuse(message) {
  display.warn((refusal = message));
}

/** One request at a time. Changes made meanwhile are read together when it returns. */
async function read() {
  changes += 1;
  byId("hint").hidden = !pad.empty;
  opening = false;
  if (pad.empty) {
    chosenBox = null;
    display.warn(refusal);
    return showNothing("Nothing drawn yet");
  }
  if (reading) return;
  reading = true;
  const [asked, { version }] = [changes, pad];
  const answer = await post("read", pad.picture()).catch((error) => ({ error: error.message }));
  reading = false;
  if (version === pad.version) show(answer);
  if (asked !== changes) read();
}

/** The photo takes the pad only once it has been read, so a refused file costs nothing. */
async function open(file, isFolder = false) {
  if (!file) return;
  if (isFolder) return refuse(`${file.name} is a folder. Drop one of its pictures.`);
  if (file.size > uploadBytes) return refuse(tooLarge);
  refusal = "";
  const asked = ++changes;
  opening = true;
  try {
    const bytes = await file.arrayBuffer();
    const answer = await post("read?preview", bytes);
    if (answer.error) {
      if (asked === changes) await read(); // a slow refusal has taken the pad's own answer down
      return refuse(`${file.name}: ${answer.error}`);
    }
    const image = Object.assign(new Image(), { src: answer.preview.url });
    await image.decode();
    if (asked !== changes) return; // something else has taken the pad meanwhile
    chosenBox = null;
    pad.open({ ...answer.preview, bytes, image });
    byId("hint").hidden = true;
    show(answer);
  } catch (error) {
    display.warn(error instanceof ServerDown ? error.message : `${file.name} cannot be opened.`);
  } finally {
    if (asked === changes) opening = false;
  }
}

/** The last thing that the user did may be a photo that is still being read. */
function undo() {
  if (opening) pad.keep();
  else pad.undo();
}

/** Follows a server that was started again, perhaps on other weights. */
async function watchServer() {
  const model = await fetch("model").then((response) => response.json()).catch(() => null);
  if (model?.id !== shown.model.id && model?.id && !requests) {
    shown = await post("blank").catch(() => shown);
    read();
  }
  setTimeout(watchServer, WATCH);
}

function showNothing(message) {
  selected = null;
  display.showNothing(shown, message);
}

function show(answer) {
  if (answer.error) {
    shown = { ...shown, digits: [] };
    showNothing("");
    return display.warn(answer.error);
  }
  shown = answer;
  if (!answer.digits.length) {
    return showNothing(answer.illegible ? "Too small or too crowded to read" : "Nothing to read here");
  }
  selected = answer.digits.at(-1);
  display.showAnswer(answer, pad.photo || answer.digits.length > 1 ? (box) => pad.place(box) : null, select);
  display.showTable(answer.table, chooseCell);
  const chosen = chosenBox && answer.digits.find(({ box }) => holds(box, middleOf(chosenBox)));
  if (chosen && chosen !== selected) select(chosen);
}

const middleOf = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];
const holds = ([left, top, right, bottom], [x, y]) => left <= x && x <= right && top <= y && y <= bottom;

function chooseCell({ box }) {
  display.showCell(pad, box);
  const digit = shown.digits.find((each) => holds(box, middleOf(each.box)));
  if (digit) select(digit);
}

async function select(digit) {
  chosenBox = digit.box;
  display.markDigit(shown, digit);
  const answer = await post(`activations?model=${shown.model.id}`, bytesOf((selected = digit).pixels)).catch(
    (error) => ({ error: error.message }),
  );
  if (answer.status === 409 || !selected) read(); // another model has taken over, or the answer was taken down
  else if (answer.error) show(answer);
  else if (selected === digit) display.showDigit(shown, digit, answer);
}

/** A click on a photo selects the nearest digit. */
function pick([x, y]) {
  const distance = ({ box }) => Math.hypot(x - middleOf(box)[0], y - middleOf(box)[1]);
  if (selected) select(shown.digits.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
}

byId("clear").addEventListener("click", () => pad.clear());
byId("undo").addEventListener("click", undo);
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
    const item = type === "drop" && [...event.dataTransfer.items].find(({ kind }) => kind === "file");
    if (item) open(item.getAsFile(), item.webkitGetAsEntry?.()?.isDirectory);
  });
}
addEventListener("keydown", (event) => {
  if (event.key === "Escape") pad.clear();
  if (event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey) undo();
});
read();
setTimeout(watchServer, WATCH);
