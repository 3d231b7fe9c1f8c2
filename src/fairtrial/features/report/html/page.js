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

// A trial or an arm has an address, made of names so that it also fits a later copy of the page.
const address = (...parts) => `#${parts.map(encodeURIComponent).join("/")}`;
const cellAddress = (arm, task, ...trial) => address("trial", data.arms[arm], data.tasks[task], ...trial);
const canOpen = (arm, task) => data.opens && data.trials[arm][task] > 0;

function drawTable() {
  const cell = (arm, task) => {
    if (!data.trials[arm][task]) return make("td", { title: "not run" }, "–");
    const flag = data.flagged[task].includes(arm) ? " ⚑" : "";
    const link = make(
      "a",
      { "data-level": level(arm, task), "aria-label": describe(arm, task) },
      `${data.passes[arm][task]}/${data.trials[arm][task]}${flag}`,
    );
    if (canOpen(arm, task)) link.href = cellAddress(arm, task);
    return make("td", {}, link);
  };
  const row = (name, task) => {
    const [title, ...rest] = [data.titles[task], name, data.categories[task]].filter(Boolean);
    const heading = make("th", { scope: "row" }, title, make("small", {}, rest.join(" · ")));
    return make("tr", {}, heading, data.arms.map((_, arm) => cell(arm, task)));
  };
  const titles = ["task", ...data.arms].map((name) => make("th", { scope: "col" }, name));
  const head = make("thead", {}, make("tr", {}, titles));
  grid.append(make("table", {}, head, make("tbody", {}, data.tasks.map(row))));
}

// Too many arms for a table: a strip of pixels for each, and two lists for the keyboard.
function drawMap() {
  const width = data.tasks.length;
  const caption = make("p", { class: "quiet controls" }, "Point at a cell for its arm and task.");
  const open = (arm, task) => canOpen(arm, task) && (location.hash = cellAddress(arm, task));
  const strips = data.arms.map((name, arm) => {
    const canvas = make("canvas", { width, height: 1, role: "img", "aria-label": `${name} on each task` });
    const taskUnder = (event) =>
      Math.min(width - 1, Math.max(0, Math.floor((event.offsetX / canvas.clientWidth) * width)));
    canvas.onmousemove = (event) => (caption.textContent = describe(arm, taskUnder(event)));
    canvas.onclick = (event) => open(arm, taskUnder(event));
    return canvas;
  });
  const paint = () => {
    const style = getComputedStyle(grid);
    const shades = [0, 1, 2, 3, 4].map((shade) => style.getPropertyValue(`--l${shade}`));
    strips.forEach((canvas, arm) => {
      const pen = canvas.getContext("2d");
      for (let task = 0; task < width; task++) {
        if (!data.trials[arm][task]) continue;
        pen.fillStyle = shades[level(arm, task)];
        pen.fillRect(task, 0, 1, 1);
      }
    });
  };
  const ends = make("p", { class: "ends" }, make("span", {}, "← easiest tasks"), make("span", {}, "hardest →"));
  const rows = strips.map((canvas, arm) =>
    make("div", { class: data.pair.includes(arm) ? "map-row compared" : "map-row" }, data.arms[arm], canvas),
  );
  const list = (label, names) =>
    make("select", { "aria-label": label }, names.map((name) => make("option", {}, name)));
  const [arms, tasks] = [list("Arm", data.arms), list("Task", data.tasks)];
  const button = make("button", {}, "Open");
  button.onclick = () => open(arms.selectedIndex, tasks.selectedIndex);
  grid.append(make("div", { class: "map-row" }, "arm, best first", ends));
  for (const row of rows) grid.append(row);
  grid.after(caption, make("p", { class: "controls" }, arms, " ", tasks, " ", button));
  matchMedia("(prefers-color-scheme: dark)").onchange = paint;
  paint();
}

const search = document.getElementById("search");
const standing = document.getElementById("standing");
const rateRows = [...document.querySelectorAll(".rates tbody tr")];
const STANDINGS = { "+": "clearly ahead of it", "-": "clearly behind it", "=": "cannot be told apart from it", "?": "not compared with it" };

// Say how every other arm stands against one, or with -1 against none.
function showStandings(chosen) {
  const marks = [...(data.standings[chosen] ?? "")].map((mark, arm) => (arm === chosen ? "" : mark));
  rateRows.forEach((row, arm) => {
    row.hidden = false;
    row.classList.toggle("chosen", arm === chosen);
    row.classList.toggle("level", marks[arm] === "=");
    row.querySelector("small").textContent = STANDINGS[marks[arm]] ?? "";
  });
  const count = (wanted) => marks.filter((mark) => mark === wanted).length;
  const others = `${count("=")} other arm${count("=") === 1 ? "" : "s"}`;
  const clear = `Clearly ahead of it: ${count("+")}. Clearly behind it: ${count("-")}.`;
  standing.textContent = chosen < 0 ? "" : `${data.arms[chosen]} cannot be told apart from ${others}. ${clear}`;
  if (chosen < 0) return;
  const box = rateRows[chosen].closest(".scroll");
  box.scrollTop += rateRows[chosen].getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 3;
}

function setUpSearch() {
  rateRows.forEach((row, arm) => {
    const link = make("a", { href: address("arm", data.arms[arm]) }, data.arms[arm]);
    link.onclick = () => showStandings(arm);
    row.querySelector("th").replaceChildren(link, make("small", {}));
  });
  search.oninput = () => {
    const typed = search.value.trim().toLowerCase();
    const names = data.arms.map((name) => name.toLowerCase());
    const fits = names.map((name) => typed.split(/\s+/).every((word) => name.includes(word)));
    const found = fits.filter(Boolean).length;
    showStandings(found === 1 ? fits.indexOf(true) : -1);
    if (found === 1) return;
    rateRows.forEach((row, arm) => (row.hidden = !fits[arm]));
    if (typed) standing.textContent = found ? `${found} arms match. Select one.` : "No arm matches.";
  };
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const LINES = { "+": "added", "-": "removed", "@": "hunk" };
const [FIRST_LINES, LAST_LINES] = [20, 20];

// Of a long text, show the start and the end, and a button that opens the rest.
function folded(text, styleOf) {
  const lines = text.split("\n");
  const draw = (some) => {
    const part = new DocumentFragment();
    for (const line of some) part.append(make("span", { class: styleOf(line) }, `${line}\n`));
    return part;
  };
  const middle = lines.slice(FIRST_LINES, -LAST_LINES);
  if (middle.length < 10) return make("pre", {}, draw(lines));
  const more = make("button", { class: "more" }, `Show ${middle.length.toLocaleString("en")} more lines`);
  more.onclick = () => more.replaceWith(draw(middle));
  return make("pre", {}, draw(lines.slice(0, FIRST_LINES)), more, draw(lines.slice(-LAST_LINES)));
}

const BLOCKS = {
  heading: (text) => make("h3", {}, text),
  cause: (text) => make("p", { class: "outcome fail strong" }, text),
  note: (text) => make("p", { class: "quiet" }, text),
  text: (text) => folded(text, () => ""),
  diff: (text) => folded(text, (line) => LINES[line[0]] ?? ""),
  facts: (rows) =>
    make("table", {}, make("tbody", {}, rows.map((row) => make("tr", {}, row.map((cell) => make("td", {}, cell)))))),
};

// The address of the trial in the dialog, until the reader goes to another address.
let shownAddress = null;

const unknownLink = document.getElementById("unknown-link");

function showUnknownLink(lacking) {
  unknownLink.querySelector("span").textContent = lacking;
  shownAddress = null;
  dialog.close();
  unknownLink.hidden = false;
  unknownLink.scrollIntoView();
}

// Open a trial of a cell. With no number, it is the first that failed.
async function openCell(arm, task, wanted) {
  const asked = location.hash;
  const trials = (await unpack(data.packed[task]))[arm];
  if (location.hash !== asked) return;
  const named = trials.find(([number]) => String(number) === wanted);
  if (wanted && !named) return showUnknownLink(`no trial “${wanted}” of ${data.arms[arm]} on ${data.tasks[task]}`);
  const chosen = named ?? trials.find(([, , resolved]) => !resolved) ?? trials[0];
  const buttons = trials.map((trial) => {
    const [number, outcome] = trial;
    const button = make("button", { "aria-pressed": trial === chosen }, `Trial ${number}: ${outcome}`);
    button.onclick = () => (location.hash = cellAddress(arm, task, number));
    return button;
  });
  dialog.querySelector("h2").textContent = describe(arm, task);
  dialog.querySelector("nav").replaceChildren(...buttons);
  dialog.querySelector("article").replaceChildren(...chosen[3].map(([kind, content]) => BLOCKS[kind](content)));
  if (dialog.open) buttons[trials.indexOf(chosen)].focus();
  else dialog.showModal();
  shownAddress = asked;
  dialog.scrollTop = 0;
}

// Return the kind of thing that the address names, its arm, its task, and its trial's number.
function addressed() {
  const parts = location.hash.slice(1).split("/");
  try {
    return parts.map(decodeURIComponent);
  } catch {
    return [parts[0]]; // It was damaged on its way.
  }
}

// Say which part of an address that cannot be followed is missing from this page.
function whatIsLacking(kind, armName, taskName) {
  if (!armName) return `no ${kind} at this address`;
  if (!data.arms.includes(armName)) return `no arm “${armName}”`;
  if (!taskName) return "no trial at this address";
  if (!data.tasks.includes(taskName)) return `no task “${taskName}”`;
  return `no trial of ${armName} on ${taskName} to open`;
}

function followAddress() {
  const [kind, armName, taskName, trial] = addressed();
  const arm = data.arms.indexOf(armName);
  const task = data.tasks.indexOf(taskName);
  unknownLink.hidden = true;
  if (kind === "trial" && arm >= 0 && canOpen(arm, task)) return openCell(arm, task, trial);
  shownAddress = null;
  dialog.close();
  if (search) showStandings(kind === "arm" ? arm : -1);
  if (kind === "trial" || (kind === "arm" && arm < 0)) showUnknownLink(whatIsLacking(kind, armName, taskName));
  else if (search && kind === "arm") search.closest("section").scrollIntoView();
}

// This event comes late, so after Back and a quick Forward the address may name a trial again.
dialog.onclose = () => {
  if (!dialog.open && location.hash === shownAddress) history.pushState(null, "", location.href.split("#")[0]);
};
// Paper has no way to open a folded part.
onbeforeprint = () => document.querySelectorAll("details").forEach((part) => (part.open = true));
onhashchange = followAddress;
if (data.tasks.length) (data.wide ? drawMap : drawTable)();
if (search) setUpSearch();
followAddress();
