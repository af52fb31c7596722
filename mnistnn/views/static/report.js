// Opens the images behind a cell of the confusion matrix, cutting them out of one large picture.
const matrix = document.querySelector(".matrix");
const dialog = document.querySelector("dialog");
const sprite = document.querySelector("#sprite");
const { numbers, width, height, columns } = JSON.parse(sprite.dataset.layout);
const names = [...matrix.querySelectorAll("tbody th")].map((heading) => heading.textContent);

function thumbnail(index) {
  const figure = document.createElement("figure");
  const canvas = Object.assign(document.createElement("canvas"), { width, height, className: "picture" });
  const [x, y] = [(index % columns) * width, Math.floor(index / columns) * height];
  canvas.getContext("2d").drawImage(sprite, x, y, width, height, 0, 0, width, height);
  figure.append(canvas, Object.assign(document.createElement("figcaption"), { textContent: `#${numbers[index]}` }));
  return figure;
}

for (const button of matrix.querySelectorAll("button")) {
  const cell = button.parentElement;
  const [first, shown, count] = [button.dataset.first, button.dataset.shown, button.textContent].map(Number);
  const title = `${names[cell.parentElement.sectionRowIndex]} read as ${names[cell.cellIndex - 1]}`;
  button.title = `${title}: ${count}`;
  button.addEventListener("click", () => {
    dialog.querySelector("h2").textContent = title;
    dialog.querySelector("p").textContent =
      shown < count ? `The first ${shown} of ${count} images` : `${count} image${count > 1 ? "s" : ""}`;
    dialog.querySelector(".gallery").replaceChildren(...Array.from({ length: shown }, (_, n) => thumbnail(first + n)));
    dialog.showModal();
  });
}
