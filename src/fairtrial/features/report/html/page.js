"use strict";
// Text from a run reaches the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const grid = document.getElementById("grid");
const dialog = document.getElementById("trial");

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

// The shade of a cell, from 0 (none resolved) to 4 (all).
function level(arm, task) {
  const share = data.passes[arm][task] / data.trials[arm][task];
  if (share === 0) return 0;
  if (share < 0.4) return 1;
  if (share <= 0.6) return 2;
  return share < 1 ? 3 : 4;
}

function describe(arm, task) {
  const trials = data.trials[arm][task];
  const result = trials ? `${data.passes[arm][task]} of ${trials} resolved` : "not run";
  return `${data.arms[arm]} on ${data.tasks[task]}: ${result}`;
}

function drawTable() {
  const cell = (arm, task) => {
    if (!data.trials[arm][task]) return make("td", { title: "not run" }, "–");
    const flag = data.flagged[task].includes(arm) ? " ⚑" : "";
    const button = make(
      "button",
      { "data-level": level(arm, task), "aria-label": describe(arm, task) },
      `${data.passes[arm][task]}/${data.trials[arm][task]}${flag}`,
    );
    button.onclick = () => openCell(arm, task);
    return make("td", {}, button);
  };
  const row = (name, task) => {
    const title = make("th", { scope: "row" }, name, make("small", {}, data.categories[task]));
    return make("tr", {}, title, data.arms.map((_, arm) => cell(arm, task)));
  };
  const titles = ["task", ...data.arms].map((name) => make("th", { scope: "col" }, name));
  const head = make("thead", {}, make("tr", {}, titles));
  grid.append(make("table", {}, head, make("tbody", {}, data.tasks.map(row))));
}

// Too many arms for a table: a pixel for each cell, and two lists for the keyboard.
function drawMap() {
  const [width, height] = [data.tasks.length, data.arms.length];
  const canvas = make("canvas", { width, height, role: "img", "aria-label": "Arms by tasks" });
  canvas.style.height = `${height * Math.max(2, Math.min(14, Math.floor(560 / height)))}px`;
  const paint = () => {
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(grid);
    for (let shade = 0; shade <= 4; shade++) {
      pen.fillStyle = style.getPropertyValue(`--l${shade}`);
      for (let arm = 0; arm < height; arm++)
        for (let task = 0; task < width; task++)
          if (data.trials[arm][task] && level(arm, task) === shade) pen.fillRect(task, arm, 1, 1);
    }
  };
  const cellUnder = (event) => [
    Math.min(height - 1, Math.max(0, Math.floor((event.offsetY / canvas.clientHeight) * height))),
    Math.min(width - 1, Math.max(0, Math.floor((event.offsetX / canvas.clientWidth) * width))),
  ];
  const list = (label, names) =>
    make("select", { "aria-label": label }, names.map((name) => make("option", {}, name)));
  const [arms, tasks] = [list("Arm", data.arms), list("Task", data.tasks)];
  const button = make("button", {}, "Open");
  const caption = make("p", { class: "quiet" }, "\u00a0");
  button.onclick = () => openCell(arms.selectedIndex, tasks.selectedIndex);
  canvas.onmousemove = (event) => (caption.textContent = describe(...cellUnder(event)));
  canvas.onclick = (event) => openCell(...cellUnder(event));
  grid.append(canvas, caption, make("p", {}, arms, " ", tasks, " ", button));
  matchMedia("(prefers-color-scheme: dark)").onchange = paint;
  paint();
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const LINES = { "+": "added", "-": "removed", "@": "hunk" };
const BLOCKS = {
  heading: (text) => make("h3", {}, text),
  note: (text) => make("p", { class: "quiet" }, text),
  text: (text) => make("pre", {}, text),
  diff: (text) =>
    make("pre", {}, text.split("\n").map((line) => make("span", { class: LINES[line[0]] ?? "" }, `${line}\n`))),
  facts: (rows) =>
    make("table", {}, make("tbody", {}, rows.map((row) => make("tr", {}, row.map((cell) => make("td", {}, cell)))))),
};

async function openCell(arm, task) {
  const trials = (await unpack(data.packed[task]))[arm];
  if (!trials) return;
  const buttons = trials.map(([title, resolved]) => make("button", { "data-level": resolved ? 4 : 0 }, title));
  const choose = (chosen) => {
    buttons.forEach((button, place) => button.setAttribute("aria-pressed", place === chosen));
    const blocks = trials[chosen][2].map(([kind, content]) => BLOCKS[kind](content));
    dialog.querySelector("article").replaceChildren(...blocks);
  };
  buttons.forEach((button, place) => (button.onclick = () => choose(place)));
  dialog.querySelector("h2").textContent = describe(arm, task);
  dialog.querySelector("nav").replaceChildren(...buttons);
  choose(Math.max(0, trials.findIndex(([, resolved]) => !resolved)));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

if (data.tasks.length) (data.wide ? drawMap : drawTable)();
