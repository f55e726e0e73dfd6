"use strict";
// Text from a run only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const dialog = document.querySelector("dialog");
let data, current;

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const load = () => (data ??= JSON.parse(byId("data").textContent));
const badge = (word) => make("span", `badge ${word}`, word);
const section = (title, ...body) => make("section", "", make("h3", "", title), ...body);
const facts = (pairs) =>
  make("dl", "", Object.entries(pairs).flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));

function fold(title, body, open = false) {
  const node = make("details", "", make("summary", "", title), body);
  node.open = open;
  return node;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${(seconds / 60).toFixed(1)} min`;
}

function timeline(run) {
  const total = run.stages.reduce((sum, [, seconds]) => sum + (seconds ?? 0), 0) || 1;
  let start = 0;
  const cells = run.stages.flatMap(([stage, seconds]) => {
    const halted = run.stop?.stage === stage;
    const bar = seconds !== null && make("span", halted ? "halt" : "");
    if (bar) {
      bar.style.marginLeft = `${(100 * start) / total}%`;
      bar.style.width = `${(100 * seconds) / total}%`;
      start += seconds;
    }
    const time = [halted && "stopped", bar && duration(seconds)].filter(Boolean).join(", ") || "not timed";
    return [make("span", "", stage), make("div", "track", bar), make("span", "quiet", time)];
  });
  return make("div", "timeline", cells);
}

function gates(run) {
  const rows = run.gates.map((gate) => {
    const items = [...gate.failing, ...(gate.more ? [`and ${gate.more} more`] : [])];
    const failing = items.length && make("ul", "", items.map((item) => make("li", "", item)));
    const cells = [make("td", "", badge(gate.status)), make("td", "", gate.reason, failing)];
    return make("tr", "", make("th", "", gate.name), cells);
  });
  return make("table", "gates", make("tbody", "", rows));
}

function diff(text) {
  let inHunk = false;
  const lines = text.replace(/\n$/, "").split("\n").map((line) => {
    if (line.startsWith("diff --git ")) {
      inHunk = false;
      return make("span", "file", line.replace(/^diff --git a\/(.*) b\/\1$/, "$1"));
    }
    inHunk ||= line.startsWith("@@");
    if (!inHunk) return /^(index |--- |\+\+\+ )/.test(line) ? null : make("span", "meta", line);
    return make("span", { "+": "add", "-": "remove", "@": "hunk", " ": "" }[line[0]] ?? "meta", line);
  });
  return make("pre", "diff", lines);
}

function steps(list) {
  const items = list.map((step, index) => {
    const skipped = step.number - (list[index - 1]?.number ?? 0) - 1;
    const gap = skipped && make("p", "caution", `${skipped} steps are only in trajectory.json.`);
    const parts = step.parts.map(([kind, text]) => make("pre", kind, text));
    const said = step.source === "agent" ? [make("b", "", "agent"), ...parts] : fold(step.source, parts);
    const item = make("li", "", gap, said);
    item.value = step.number;
    return item;
  });
  return make("ol", "steps", items);
}

function probes(cells) {
  const passed = cells.filter((cell) => cell[3] === "pass").length;
  const rows = cells.map(([profile, probe, expected, status, detail]) =>
    make("tr", "", [profile, probe, `must be ${expected}`, badge(status), detail].map((cell) => make("td", "", cell))));
  const table = make("div", "scroll", make("table", "", make("tbody", "", rows)));
  return fold(cells.length ? `Probes: ${passed} of ${cells.length} passed` : "Probes: not run", table);
}

function review(each) {
  const minutes = each.minutes !== null && `${each.minutes} min`;
  const about = [each.failure_type, minutes, each.reviewer, each.at.slice(0, 10)].filter(Boolean).join(" · ");
  return make("p", "review", make("small", "", about), each.note);
}

function body(run, shared) {
  const stop = run.stop;
  const late = stop?.late ? ", after the agent had started" : "";
  const withheld = "The output of the hidden tests is left out of this page. --hidden-output includes it.";
  return make("div", "",
    stop && make("p", "caution", `Stopped at ${stop.stage} (${stop.code})${late}: ${stop.message} ${stop.fix}`),
    run.notes.map((note) => make("p", "caution", note)),
    section("Gates", gates(run)),
    run.reviews.length && section("Reviews", run.reviews.map(review)),
    section("Patch", shared[run.diff] ? diff(shared[run.diff]) : make("p", "quiet", "There is no patch.")),
    section("Stages", timeline(run)),
    section("Run", facts({ Id: run.run_id, Started: run.started_at, Authority: run.authority, ...run.facts })),
    make("div", "more",
      run.steps.length && fold(`The agent's steps: ${run.steps.at(-1).number}`, steps(run.steps), true),
      Object.entries(run.logs).map(([title, text]) => fold(title, make("pre", "", text))),
      run.withheld && fold("Output of the hidden tests", make("p", "quiet", withheld)),
      shared[run.prompt] && fold("Prompt", make("pre", "", shared[run.prompt])),
      fold("Identities", facts(shared[run.identities])),
      probes(shared[run.probes])));
}

function show(mark) {
  const { runs, shared } = load();
  const run = runs[mark.dataset.run];
  current = mark;
  const who = make("small", "", `${run.agent}, attempt ${run.attempt}`);
  byId("run-title").replaceChildren(badge(run.outcome), run.task, who);
  byId("run").replaceChildren(body(run, shared));
  if (!dialog.open) dialog.showModal();
  byId("run").scrollTop = 0;
  if (!dialog.contains(document.activeElement)) byId("run").focus();
  history.replaceState(null, "", `#run=${encodeURIComponent(run.run_id)}`);
}

const marksOf = (node) => [...node.querySelectorAll("button.mark:enabled")];

function neighbour(mark, step) {
  const marks = marksOf(mark.closest("table"));
  return marks[marks.indexOf(mark) + step];
}

function vertical(mark, side) {
  const cell = mark.parentElement;
  for (let row = cell.parentElement[side]; row; row = row[side]) {
    const marks = marksOf(row.cells[cell.cellIndex]);
    if (marks.length) return marks[marksOf(cell).indexOf(mark)] ?? marks.at(-1);
  }
}

// A grid is one stop for the Tab key, however many runs it holds.
function makeTabStop(table, mark) {
  table.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
  mark?.setAttribute("tabindex", "0");
}

function filter(card) {
  const text = card.querySelector("input").value.toLowerCase();
  const kind = card.querySelector("select").value;
  const fits = (mark) =>
    !kind || mark.classList.contains(kind) || mark.dataset.failed.split(" ").some((name) => kind === `failed:${name}`);
  for (const row of card.querySelectorAll("tbody tr")) {
    const named = row.cells[0].textContent.toLowerCase().includes(text);
    for (const mark of row.querySelectorAll(".mark")) mark.disabled = !(named && fits(mark));
    row.hidden = !marksOf(row).length;
  }
  const marks = marksOf(card);
  card.querySelector("output").value = text || kind ? `${marks.length} shown` : "";
  makeTabStop(card.querySelector("table"), marks[0]);
}

for (const card of document.querySelectorAll(".attempts")) {
  const table = card.querySelector("table");
  filter(card);
  card.addEventListener("input", () => filter(card));
  table.addEventListener("click", ({ target }) => target.matches(".mark") && show(target));
  table.addEventListener("focusin", ({ target }) => makeTabStop(table, target));
  table.addEventListener("keydown", (event) => {
    const move = {
      ArrowLeft: (mark) => neighbour(mark, -1),
      ArrowRight: (mark) => neighbour(mark, 1),
      ArrowUp: (mark) => vertical(mark, "previousElementSibling"),
      ArrowDown: (mark) => vertical(mark, "nextElementSibling"),
      Home: () => marksOf(table)[0],
      End: () => marksOf(table).at(-1),
    }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    move(event.target)?.focus();
  });
}

function turn(step) {
  const mark = neighbour(current, step);
  if (mark) show(mark);
}

function followLink() {
  if (!location.hash.startsWith("#run=")) return;
  const index = load().runs.findIndex((run) => location.hash === `#run=${encodeURIComponent(run.run_id)}`);
  if (index >= 0) show(document.querySelector(`[data-run="${index}"]`));
}

byId("previous").addEventListener("click", () => turn(-1));
byId("next").addEventListener("click", () => turn(1));
byId("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.altKey && !event.metaKey && !event.shiftKey) turn(step);
});
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  history.replaceState(null, "", location.href.split("#")[0]);
  current.focus();
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
});
addEventListener("hashchange", followLink);
followLink();
