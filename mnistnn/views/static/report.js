// Shows the images behind the marks and the confusion matrix, cutting them out of one large picture.
const data = JSON.parse(document.querySelector("#images").textContent);
const asRows = ([numbers, labels, answers]) =>
  numbers.map((number, n) => ({ number, label: labels[n], answer: answers[n] }));
const [inSprite, wrongMarks] = [asRows(data.inSprite), asRows(data.wrongMarks)];
const tiles = new Map(inSprite.map(({ number }, tile) => [number, tile]));
const sprite = Object.assign(new Image(), { src: data.sprite });
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** In <bdi>, a right-to-left name cannot change places with its neighbours. */
const readAs = (label, answer) => [element("bdi", data.classes[label]), " read as ", element("bdi", data.classes[answer])];

/** Its file or row, where its number does not say that. */
const placeOf = (number) => Object.assign(element("bdi", data.places[number] ?? ""), { className: "place" });

function thumbnail(number) {
  if (!tiles.has(number)) return element("p", "The report has no room for this image.");
  const [{ width, height, columns }, tile] = [data.layout, tiles.get(number)];
  const gap = width * height > 1 ? 1 : 0;
  const [x, y] = [(tile % columns) * (width + gap), Math.floor(tile / columns) * (height + gap)];
  const canvas = Object.assign(element("canvas"), { width, height, className: "picture" });
  canvas.getContext("2d").drawImage(sprite, -x, -y);
  return canvas;
}

function enableMarks(area, peek) {
  const marks = [...area.querySelectorAll("b")];
  let current = -1;

  function show(index) {
    marks[current]?.classList.remove("current");
    current = index;
    peek.hidden = index < 0;
    if (peek.hidden) return;
    const { number, label, answer } = wrongMarks[index];
    marks[index].classList.add("current");
    peek.replaceChildren(thumbnail(number), element("figcaption", `#${number}: `, ...readAs(label, answer), placeOf(number)));
    place();
  }

  /** Above the mark, where no finger hides it, and inside the window. */
  function place() {
    if (peek.hidden) return;
    const [mark, frame] = [marks[current].getBoundingClientRect(), area.getBoundingClientRect()];
    if (mark.bottom < frame.top || mark.top > frame.bottom) return show(-1);
    const room = document.documentElement.clientWidth - peek.offsetWidth - 4;
    peek.style.left = `${Math.max(4, Math.min(room, mark.left - peek.offsetWidth / 2))}px`;
    peek.style.top = `${mark.top > peek.offsetHeight + 12 ? mark.top - peek.offsetHeight - 8 : mark.bottom + 8}px`;
  }

  // Scrolling brings other marks under a resting mouse, so only a mouse that has really moved counts.
  let pointer = "";
  addEventListener("mousemove", ({ target, screenX, screenY }) => {
    if (pointer === `${screenX},${screenY}`) return;
    pointer = `${screenX},${screenY}`;
    if (target !== marks[current]) show(marks.indexOf(target));
  });
  addEventListener("click", ({ target }) => show(marks.indexOf(target)));
  addEventListener("scroll", place, true);
  area.addEventListener("blur", () => show(-1));
  area.addEventListener("keydown", (event) => {
    if (event.key === "Escape") show(-1);
    if (!ARROWS[event.key] || !marks.length) return;
    event.preventDefault();
    const next = Math.max(0, Math.min(marks.length - 1, current + ARROWS[event.key][0] + ARROWS[event.key][1]));
    marks[next].scrollIntoView({ block: "nearest" });
    show(next);
  });
}

function enableMatrix(matrix, dialog) {
  const classes = [...matrix.querySelectorAll("tbody th")].map((heading) => Number(heading.dataset.class));
  const grid = [...matrix.tBodies[0].rows].map((row) => [...row.cells].slice(1).map((cell) => cell.firstChild ?? cell));
  let tabStop = grid[0][0]; // the matrix has only one; the arrow keys move within it

  function open(label, answer, count) {
    const behind = inSprite.filter((image) => image.label === label && image.answer === answer);
    dialog.querySelector("h2").replaceChildren(...readAs(label, answer));
    dialog.querySelector("p").textContent =
      behind.length < count ? `The first ${behind.length} of ${count} images` : `${count} image${count > 1 ? "s" : ""}`;
    const figures = behind.map(({ number }) => element("figure", thumbnail(number), element("figcaption", `#${number}`, placeOf(number))));
    dialog.querySelector(".gallery").replaceChildren(...figures);
    dialog.showModal();
    dialog.querySelector(".gallery").scrollTop = 0;
  }

  grid.forEach((cells, row) =>
    cells.forEach((cell, column) => {
      const [label, answer, count] = [classes[row], classes[column], Number(cell.textContent)];
      cell.tabIndex = cell === tabStop ? 0 : -1;
      cell.title = `\u2068${data.classes[label]}\u2069 read as \u2068${data.classes[answer]}\u2069: ${count}`; // as <bdi>
      if (count) cell.addEventListener("click", () => open(label, answer, count));
      cell.addEventListener("focus", () => {
        tabStop.tabIndex = -1;
        (tabStop = cell).tabIndex = 0;
      });
      cell.addEventListener("keydown", (event) => {
        if (!ARROWS[event.key]) return;
        event.preventDefault();
        grid[row + ARROWS[event.key][0]]?.[column + ARROWS[event.key][1]]?.focus();
      });
    }),
  );
}

enableMarks(document.querySelector(".marks"), document.querySelector("#peek"));
enableMatrix(document.querySelector(".matrix"), document.querySelector("dialog"));
// Paper cannot unfold them.
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));
