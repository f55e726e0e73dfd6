"use strict";
// Text from a run only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const dialog = document.querySelector("dialog");
let data, opener, pressed, leaving;

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

// Runs, tasks and the parts that they share are all items, which name each other by number.
const load = () => (data ??= JSON.parse(byId("data").textContent));
const item = (number) => load().items[number];
const runOf = (mark) => item(load().runs[mark.dataset.run]);
const taskOf = (node) => item(load().tasks[node.closest("tr").querySelector("[data-task]").dataset.task]);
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
    return [make("span", "", stage, make("small", "", load().stages[stage])), make("div", "track", bar), make("span", "quiet", time)];
  });
  return make("div", "timeline", cells);
}

const GATES = {
  apply: "The patch applies",
  scope: "It changes only what it may",
  visible: "The old tests pass",
  hidden: "The fix's tests pass",
  evidence: "The agent's claim is true",
};

function failedTest([test, message]) {
  return make("li", "", test, message && make("pre", "", message));
}

function gates(run) {
  const rows = run.gates.map((gate) => {
    const items = gate.failing.map(failedTest);
    const failing = items.length && make("ul", "", items, gate.more && make("li", "", `and ${gate.more} more`));
    const cells = [make("td", "", badge(gate.status)), make("td", "", gate.reason, failing)];
    return make("tr", "", make("th", "", gate.name, make("small", "", GATES[gate.name])), cells);
  });
  return make("table", "gates", make("tbody", "", rows));
}

function diffLine(line) {
  const kind = { "+": "add", "-": "remove", "@": "hunk", " ": "" }[line[0]] ?? "meta";
  const end = line.endsWith("\r") && make("kbd", "", "CR");
  if (end) end.title = "This line ends with a carriage return.";
  return make("span", kind, end ? line.slice(0, -1) : line, end);
}

function quality(run) {
  const tones = { "prove-fix": "pass", used: "pass", reached: "pass", warn: "stopped", "never used": "stopped", "never reached": "stopped" };
  const rows = run.quality.map(([name, status, remark]) =>
    make("tr", "", make("th", "", name), make("td", "", make("span", `badge ${tones[status] ?? status}`, status)), make("td", "", remark)));
  const { shown, more } = run.findings;
  const items = shown.map(({ path, line, text }) => make("li", "", make("code", "", line ? `${path}:${line}` : path), " ", text));
  const list = make("ul", "findings", items, more && make("li", "", `and ${more} more in result.json`));
  return [make("table", "quality", make("tbody", "", rows)), items.length && fold(`Findings: ${items.length + more}`, list)];
}

// A finding follows its line. One whose line is in no hunk comes first.
function diffLines(text, findings) {
  const note = (finding, where = "") => make("span", "finding", where + finding.text);
  const unplaced = new Set(findings);
  let number = null;
  const nodes = text.replace(/\n$/, "").split("\n").flatMap((line) => {
    const hunk = /^@@ -\S+ \+(\d+)/.exec(line);
    if (hunk) number = hunk[1] - 1;
    if (number === null || !/^[+ ]/.test(line)) return diffLine(line);
    number += 1;
    const here = findings.filter((finding) => finding.line === number && unplaced.delete(finding));
    return [diffLine(line), ...here.map((finding) => note(finding))];
  });
  return [...unplaced].map((finding) => note(finding, finding.line ? `Line ${finding.line}: ` : "")).concat(nodes);
}

function diff({ files, more }, findings = []) {
  if (!files.length) return make("p", "quiet", "There is no patch.");
  const folds = files.map((file) => {
    const lines = make("pre", "");
    const own = findings.filter((finding) => finding.path === file.path);
    const summary = file.summary + (own.length ? `, findings: ${own.length}` : "");
    const node = fold([make("span", "file", file.path), make("span", "quiet", summary)], lines, !file.folded);
    const fill = () => {
      if (!node.open || lines.hasChildNodes()) return;
      for (const line of diffLines(file.text, own)) lines.append(line);
    };
    node.addEventListener("toggle", fill);
    fill();
    return node;
  });
  return make("div", "diff", folds, more && make("p", "caution", `${more} more files are only in the run's folder.`));
}

const attemptName = (run) =>
  `${run.agent}, attempt ${run.attempt}${run.replacement ? `, replacement ${run.replacement}` : ""}`;

// The run's patch, and beside it whichever other patch of the task is chosen.
function patches(mark) {
  const run = runOf(mark);
  const task = taskOf(mark);
  const others = [...mark.closest("tr").querySelectorAll(".mark")].filter((each) => each !== mark).map(runOf);
  const choices = others.map((other) => [other.run_id, `${attemptName(other)} (${other.outcome})`, item(other.diff), other.findings.shown]);
  if (task.reference) choices.unshift(["reference", "The reference fix", task.reference]);
  const sides = make("div", "sides");
  const select = make("select", "", new Option("nothing", ""), choices.map(([id, name]) => new Option(name, id)));
  const fill = (wanted) => {
    const [id, name, patch, findings] = choices.find(([id]) => id === wanted) ?? [""];
    const side = (title, ...shown) => make("div", "", id && make("h4", "", title), diff(...shown));
    select.value = id;
    sides.replaceChildren(side(`This run: ${attemptName(run)}`, item(run.diff), run.findings.shown));
    if (id) sides.append(side(name, patch, findings));
  };
  select.addEventListener("change", () => {
    history.replaceState(history.state, "", address({ with: select.value }));
    fill(select.value);
  });
  fill(view().get("with"));
  return choices.length ? [make("label", "beside", "Compare with", select), sides] : sides;
}

function steps(list) {
  const items = list.map((step, index) => {
    const skipped = step.number - (list[index - 1]?.number ?? 0) - 1;
    const gap = skipped && make("p", "caution", `${skipped} steps are only in trajectory.json.`);
    const parts = step.parts.map(([kind, text]) => make(kind === "caution" ? "p" : "pre", kind, text));
    const said = step.source === "agent" ? [make("b", "", "agent"), ...parts] : fold(step.source, parts);
    const entry = make("li", "", gap, said);
    entry.value = step.number;
    return entry;
  });
  return make("ol", "steps", items);
}

function probes(cells) {
  const passed = cells.filter((cell) => cell[3] === "pass").length;
  const rows = cells.map(([profile, probe, expected, status, detail]) =>
    make("tr", "", [profile, probe, `must be ${expected}`, badge(status), detail].map((cell) => make("td", "", cell))));
  const table = make("div", "scroll", make("table", "", make("tbody", "", rows)));
  Object.assign(table, { tabIndex: 0, role: "region", ariaLabel: "Probes" });
  const meaning = make("p", "quiet", "Before the agent starts, each probe tests one thing that the sandbox must allow or deny.");
  return fold(cells.length ? `Probes: ${passed} of ${cells.length} passed` : "Probes: not run", [meaning, table]);
}

function review(each) {
  const minutes = each.minutes !== null && `${each.minutes} min`;
  const about = [each.failure_type, minutes, each.reviewer, each.at.slice(0, 10)].filter(Boolean).join(" · ");
  return make("p", "review", make("small", "", about), each.note);
}

function runBody(mark) {
  const run = runOf(mark);
  const stop = run.stop;
  const late = stop?.late ? ", after the agent had started" : "";
  const withheld = "The output of the hidden tests is left out of this page. --hidden-output includes it.";
  const prompt = item(run.prompt) || taskOf(mark).prompt;
  return make("div", "",
    stop && make("p", "caution", `Stopped at ${stop.stage} (${stop.code})${late}: ${stop.message} ${stop.fix}`),
    run.notes.map((note) => make("p", "caution", note)),
    prompt && fold("Prompt", make("pre", "", prompt)),
    section("Gates", gates(run)),
    run.quality.length && section(run.readiness ? `Quality: ${run.readiness}` : "Quality", ...quality(run)),
    run.reviews.length && section("Reviews", run.reviews.map(review)),
    section("Patch", patches(mark)),
    section("Stages", timeline(run)),
    section("Run", facts({ Id: run.run_id, Started: run.started_at, Authority: run.authority, ...run.facts })),
    make("div", "more",
      run.steps.length && fold(`The agent's steps: ${run.steps.at(-1).number}`, steps(run.steps), true),
      Object.entries(run.logs).map(([title, text]) => fold(title, make("pre", "", text))),
      run.withheld && fold("Output of the hidden tests", make("p", "quiet", withheld)),
      fold("Identities", facts(item(run.identities))),
      probes(item(run.probes))));
}

function taskBody(task) {
  return make("div", "",
    task.concerns.map((concern) => make("p", "caution", concern)),
    section("Prompt", task.prompt ? make("pre", "", task.prompt) : make("p", "quiet", "No run of this task had a prompt.")),
    task.always_failing.length && section("Every attempt failed these tests, and no others",
      make("p", "quiet", "Check that the prompt asks for what they demand.", task.withheld && " --hidden-output includes their assertions."),
      make("ul", "", task.always_failing.map(failedTest))),
    task.reference && section("The reference fix", diff(task.reference)),
    section("Task", facts(task.facts)));
}

// `node` is a run's mark or a task's name.
function show(node) {
  const task = taskOf(node);
  const run = node.matches(".mark") && runOf(node);
  opener = node;
  const title = run ? [badge(run.outcome), task.title, make("small", "", attemptName(run))] : [task.title];
  byId("run-title").replaceChildren(...title);
  byId("run").replaceChildren(run ? runBody(node) : taskBody(task));
  byId("previous").hidden = byId("next").hidden = !run;
  if (!dialog.open) dialog.showModal();
  byId("run").scrollTop = 0;
  if (!dialog.contains(document.activeElement)) byId("run").focus();
}

// The address holds the whole view: the filters, the open run or task, and the patch beside the run's.
const view = () => new URLSearchParams(location.hash.slice(1));
const CLOSED = { run: "", task: "", with: "" };
const linkTo = (node) => (node.matches(".mark") ? ["run", runOf(node).run_id] : ["task", taskOf(node).id]);

// The present address with some keys changed. An empty value takes its key out.
function address(changes) {
  const keys = Object.entries({ ...Object.fromEntries(view()), ...changes });
  const hash = new URLSearchParams(keys.filter(([, value]) => value)).toString();
  return location.href.split("#")[0] + (hash && `#${hash}`);
}

// Whatever is open has one entry in the history, right after that of the report, so that closing it is going back.
function open(node) {
  if (leaving) return;
  const [key, id] = linkTo(node);
  history[dialog.open ? "replaceState" : "pushState"]({ opened: true }, "", address({ ...CLOSED, [key]: id }));
  byId("lost").hidden = true;
  show(node);
}

function leave() {
  if (leaving || !history.state?.opened) return;
  leaving = true;
  history.back();
}

const marksOf = (node) => [...node.querySelectorAll("button.mark:enabled")];
const stopsOf = (node) => [...node.querySelectorAll("tr:not([hidden]) button:enabled")];

function neighbour(node, step, among) {
  const nodes = among(node.closest("table"));
  return nodes[nodes.indexOf(node) + step];
}

function vertical(mark, side) {
  const cell = mark.parentElement;
  for (let row = cell.parentElement[side]; row; row = row[side]) {
    const marks = stopsOf(row.cells[cell.cellIndex]);
    if (marks.length) return marks[stopsOf(cell).indexOf(mark)] ?? marks.at(-1);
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

const cards = [...document.querySelectorAll(".attempts")];
const controls = [...document.querySelectorAll(".tools :is(input, select)")];

const keyOf = (control) => {
  const place = cards.indexOf(control.closest(".attempts"));
  return (control.matches("input") ? "filter" : "show") + (place ? place + 1 : "");
};

for (const card of cards) {
  const table = card.querySelector("table");
  card.addEventListener("input", ({ target }) => {
    filter(card);
    history.replaceState(null, "", address({ [keyOf(target)]: target.value }));
  });
  table.addEventListener("click", ({ target }) => target.matches("button") && open(target));
  table.addEventListener("focusin", ({ target }) => {
    makeTabStop(table, target);
    if (target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
  table.addEventListener("keydown", (event) => {
    const move = {
      ArrowLeft: (mark) => neighbour(mark, -1, stopsOf),
      ArrowRight: (mark) => neighbour(mark, 1, stopsOf),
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
  const mark = opener.matches(".mark") && neighbour(opener, step, marksOf);
  if (mark) open(mark);
}

function followAddress() {
  leaving = false;
  const wanted = view();
  for (const control of controls) {
    control.value = wanted.get(keyOf(control)) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  cards.forEach(filter);
  const key = ["run", "task"].find((name) => wanted.has(name));
  const isWanted = (node) => linkTo(node).join("=") === `${key}=${wanted.get(key)}`;
  const node = key && [...document.querySelectorAll(".grid button")].find(isWanted);
  const lost = byId("lost");
  lost.hidden = !key || Boolean(node);
  if (node) {
    if (!history.state?.opened) {
      // Whoever came by a link has no entry for the report to go back to.
      const link = location.href;
      history.replaceState(null, "", address(CLOSED));
      history.pushState({ opened: true }, "", link);
    }
    show(node);
    if (wanted.has("with")) dialog.querySelector(".beside")?.scrollIntoView();
    return;
  }
  dialog.close();
  if (lost.hidden) return;
  lost.textContent = `This report has no ${key} ${wanted.get(key).slice(0, 200)}. The link may be for another report.`;
  lost.scrollIntoView({ block: "center" });
}

function setTheme(theme) {
  try {
    if (theme) localStorage.setItem("replay-theme", theme);
    theme = localStorage.getItem("replay-theme");
  } catch {
    // Where a page may store nothing, the choice lasts until it is reloaded.
  }
  if (theme) document.documentElement.dataset.theme = theme;
}

byId("previous").addEventListener("click", () => turn(-1));
byId("next").addEventListener("click", () => turn(1));
byId("close").addEventListener("click", leave);
// A drag between the text and the backdrop is also a click on the dialog, whichever way it goes.
dialog.addEventListener("pointerdown", ({ target }) => (pressed = target));
dialog.addEventListener("pointerup", ({ target }) => (pressed = target === pressed && target));
dialog.addEventListener("click", () => pressed === dialog && leave());
dialog.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  pressed = null;
  if (step && !event.altKey && !event.metaKey && !event.shiftKey && !event.target.closest("select, .scroll")) turn(step);
});
dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  leave();
});
dialog.addEventListener("close", () => {
  if (dialog.open) return;
  pressed = null;
  leave(); // A browser may close it without asking.
  if (byId("lost").hidden) opener.focus();
});
byId("theme").addEventListener("click", () => {
  const { theme } = document.documentElement.dataset;
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  setTheme(dark ? "light" : "dark");
});
// A link within the page must not take the filters out of the address.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    byId(link.hash.slice(1)).scrollIntoView();
  });
}
addEventListener("popstate", followAddress);
addEventListener("pageshow", ({ persisted }) => persisted && followAddress());
setTheme();
followAddress();
