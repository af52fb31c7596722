// Puts the server's answers on the page. Each answer fills all of it, so nothing remains of an earlier model.
const byId = (id) => document.getElementById(id);

export function warn(message) {
  byId("error").textContent = message;
}

export function showNothing({ model, blankBars, activations }, message) {
  showModel(model);
  showText("");
  showTable(null);
  byId("message").textContent = message;
  byId("digits").replaceChildren();
  byId("boxes").replaceChildren();
  showBars(blankBars);
  showActivations(activations, true);
}

/** `place` gives a box its place on the pad; without it, none is shown. */
export function showAnswer(answer, place, onSelect) {
  const { model, text, table, digits, activations } = answer;
  const box = (digit) => {
    const element = document.createElement("div");
    Object.assign(element.style, place(digit.box));
    return element;
  };
  const button = (digit) => {
    const element = document.createElement("button");
    return Object.assign(element, { className: "button clipped", textContent: digit.label, onclick: () => onSelect(digit) });
  };
  showModel(model);
  showText(table ? `${table.length} rows,\n${table[0].length} columns` : text);
  byId("boxes").replaceChildren(...(place ? digits.map(box) : []));
  byId("digits").replaceChildren(...(digits.length > 1 ? digits.map(button) : []));
  showDigit(answer, digits.at(-1), activations);
}

/** `rows` may be null. `onChoose` gets a cell that has writing in it. */
export function showTable(rows, onChoose) {
  byId("sheet").hidden = !rows;
  byId("cell").hidden = byId("closeup").hidden = true;
  document.body.classList.toggle("tabled", Boolean(rows));
  byId("table").replaceChildren();
  for (const cells of rows ?? []) {
    const row = byId("table").insertRow();
    for (const cell of cells) row.insertCell().append(...(cell.box ? [cellButton(cell, onChoose)] : []));
  }
}

function cellButton(cell, onChoose) {
  const button = document.createElement("button");
  button.textContent = cell.doubtful ? `${cell.text}?` : cell.text;
  button.classList.toggle("doubtful", cell.doubtful);
  button.onclick = () => {
    for (const other of byId("table").querySelectorAll("button")) other.ariaPressed = other === button;
    onChoose(cell);
  };
  return button;
}

/** Marks a cell's box on the pad, and shows it enlarged. */
export function showCell(pad, box) {
  Object.assign(byId("cell").style, pad.place(box));
  byId("cell").hidden = byId("closeup").hidden = false;
  pad.enlarge(box, byId("closeup"));
}

export function showDigit(answer, digit, activations) {
  markDigit(answer, digit);
  showActivations(activations, false);
}

/** All that is known about a digit before its activations have come. */
export function markDigit({ text, confidence, digits }, digit) {
  const index = digits.indexOf(digit);
  [...byId("digits").children].forEach((element, n) => (element.ariaPressed = n === index));
  [...byId("boxes").children].forEach((element, n) => element.classList.toggle("selected", n === index));
  byId("message").textContent =
    text === digit.label ? `${confidence} sure` : `${confidence} sure of it all, ${digit.confidence} of the ${digit.label}`;
  showBars(digit.bars);
}

function showModel({ name, classes, input }) {
  document.title = `mnistnn draw: ${name}`;
  byId("model").textContent = `Model: ${name}. It knows ${classes}.`;
  byId("input").textContent = input;
}

/** The style sheet chooses a font size from the numbers of lines and letters. */
function showText(text) {
  const lines = text.split("\n");
  byId("answer").value = text;
  byId("answer").style.setProperty("--lines", lines.length);
  byId("answer").style.setProperty("--letters", Math.max(1, ...lines.map((line) => line.length)));
}

/** One copy of a template for each item. Copies are kept between calls, so that nothing flickers. */
function fill(container, template, items, update) {
  while (container.children.length > items.length) container.lastElementChild.remove();
  items.forEach((item, index) => {
    if (!container.children[index]) container.append(byId(template).content.cloneNode(true));
    update(container.children[index], item);
  });
}

function showBars(bars) {
  fill(byId("bars"), "bar", bars, (row, { label, probability, text, best }) => {
    const [name, bar, figure] = row.children;
    name.textContent = name.title = bar.ariaLabel = label;
    bar.value = probability;
    figure.textContent = text;
    row.classList.toggle("best", best);
  });
}

function showActivations({ prepared, layers }, idle) {
  document.body.classList.toggle("idle", idle);
  byId("prepared").src = prepared;
  byId("blocks").hidden = !layers.some(({ inBlock }) => inBlock);
  fill(byId("layers"), "layer", layers, (figure, { name, description, size, inBlock, picture }) => {
    figure.classList.toggle("in-block", inBlock);
    figure.querySelectorAll("b, span").forEach((part, n) => (part.textContent = [name, description, size][n]));
    Object.assign(figure.querySelector("img"), { src: picture, alt: `The activations of ${name}` });
  });
}
