// The batch browser. Text from the run enters the page as text nodes only, never as markup.

const OUTCOMES = ["accepted", "rejected", "unknown", "not_sent"];
const BATCHES_ON_A_PAGE = 50;
const ROWS_ON_A_PAGE = 10;
const CHARACTERS_ON_A_PAGE = 50_000;
const UNSEEN = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const words = (outcome) => outcome.replace("_", " ");
const searchable = (text) => text.normalize("NFC").toLowerCase();
const addressOf = (batch) => `${batch.loop}/${batch.number}`;
const numbers = new Intl.NumberFormat("en-US");
const isEmpty = (cell) => cell === null || cell === undefined || cell === "";

// Building blocks

function shown(content) {
  if (typeof content === "number") return numbers.format(content);
  if (typeof content !== "string") return content;
  return content.replace(UNSEEN, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** tag("p.note", "text"): classes follow the name. */
function tag(selector, ...contents) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...contents.flat().filter((content) => !isEmpty(content)).map(shown));
  return element;
}

const badge = (outcome) => tag(`span.badge.${outcome}`, words(outcome));
const button = (selector, label, onclick) => Object.assign(tag(selector, label), { type: "button", onclick });

/** Numbers and sums stand to the right. A column that is empty throughout is left out. */
function table(heading, rows) {
  const isNumber = (at) => heading[at] === "Sum" || rows.some((row) => typeof row[at] === "number");
  const columns = heading
    .map((name, at) => ({ name, at, kind: isNumber(at) ? ".number" : "" }))
    .filter(({ at }) => rows.some((row) => !isEmpty(row[at])));
  const head = columns.map(({ name, kind }) => Object.assign(tag(`th${kind}`, name), { scope: "col" }));
  const body = rows.map((row) => tag("tr", columns.map(({ at, kind }) => tag(`td${kind}`, row[at]))));
  return tag("div.scroll", tag("table", tag("thead", tag("tr", head)), tag("tbody", body)));
}

/** Draws one page of a list, or of a text, at a time. */
function paged(items, size, draw) {
  if (items.length <= size) return draw(items);
  const view = tag("div");
  const place = tag("span.note");
  place.ariaLive = "polite";
  const last = Math.ceil(items.length / size) - 1;
  let page = 0;
  const moves = { First: () => 0, Previous: () => page - 1, Next: () => page + 1, Last: () => last };
  const target = (label) => Math.max(0, Math.min(last, moves[label]()));
  const buttons = Object.keys(moves).map((label) => button("button", label, () => turnTo(target(label))));

  function turnTo(wanted) {
    page = wanted;
    const end = Math.min((page + 1) * size, items.length);
    view.replaceChildren(draw(items.slice(page * size, end)));
    place.textContent = `${shown(page * size + 1)} to ${shown(end)} of ${shown(items.length)}`;
    // Not `disabled`, which would drop the keyboard's focus.
    for (const each of buttons) each.ariaDisabled = target(each.textContent) === page;
  }

  turnTo(0);
  return tag("div", tag("div.pager", place, buttons), view);
}

const pagedTable = (heading, rows, cellsOf = (row) => row) =>
  paged(rows, ROWS_ON_A_PAGE, (some) => table(heading, some.map(cellsOf)));

async function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

// Searching

const { headings, loops } = await unpack("index");
const search = byId("search");
const query = () => searchable(search.value.trim());
const chosenOutcome = () => document.querySelector("#outcomes :checked").value;
const chosenLoops = () => (byId("loop").value ? [loops[byId("loop").value]] : loops);

/** A key matches in part; a record that has no key, by its whole number. */
const isNamed = (name, text) => (typeof name === "number" ? String(name) === text : searchable(name).includes(text));

function matches(batch, text) {
  if (text.includes("/")) {
    const address = searchable(`${addressOf(batch)}/`);
    if (address.startsWith(text.endsWith("/") ? text : `${text}/`)) return true;
  }
  if (typeof batch.names[0] === "number") return isNamed(batch.key, text) || batch.names.includes(Number(text));
  batch.searched ??= searchable([batch.key, ...batch.names].join("\n"));
  return batch.searched.includes(text);
}

function showResults() {
  const [text, outcome] = [query(), chosenOutcome()];
  const every = chosenLoops().flatMap((loop) => loop.batches);
  const matching = text ? every.filter((batch) => matches(batch, text)) : every;
  const having = (wanted) => (wanted === "any" ? matching : matching.filter((batch) => batch.counts[wanted]));
  for (const choice of byId("outcomes").children) {
    choice.querySelector("b").textContent = shown(having(choice.control.value).length);
  }
  const found = having(outcome);
  const asides = chosenLoops()
    .flatMap((loop) => (text ? loop.asides : []))
    .filter(([, number, , key]) => isNamed(key ?? number, text));
  byId("found").textContent =
    `${shown(found.length)} of ${shown(every.length)} ${every.length === 1 ? "batch" : "batches"}.` +
    (asides.length ? ` Set aside, and so in no batch: ${shown(asides.length)}.` : "") +
    (text && !matching.length && !asides.length ? " Filtered and dropped records are in no batch." : "");
  byId("results").replaceChildren(
    ...(found.length ? [paged(found, BATCHES_ON_A_PAGE, batchTable)] : []),
    ...(asides.length ? part("Set aside", pagedTable(headings["Set aside"], asides)) : []),
  );
}

function showInside(address) {
  search.value = `${address}/`;
  byId("loop").value = "";
  document.querySelector("#outcomes input").checked = true;
  showResults();
  search.focus();
}

// Batches

function batchTable(batches) {
  const heading = ["Batch", "Outcome", "Key", "Records", "Accepted", "Rejected", "Unknown", "Not sent", "Bytes", "Sum"];
  const rows = batches.map((batch) => [
    opener(batch),
    badge(batch.outcome),
    batch.key,
    batch.count,
    ...OUTCOMES.map((outcome) => batch.counts[outcome]),
    batch.bytes || null,
    batch.sum,
  ]);
  return table(heading, rows);
}

function opener(batch) {
  let opened = null;
  const toggle = button("button.opener", addressOf(batch), async () => {
    toggle.ariaExpanded = !opened;
    if (opened) {
      opened.remove();
      opened = null;
      return;
    }
    const row = toggle.closest("tr");
    const cell = Object.assign(tag("td"), { colSpan: row.cells.length });
    row.after((opened = tag("tr.opened", cell)));
    const [parcel, at] = batch.parcel;
    cell.append(describe(batch, (await unpack(`parcel-${parcel}`))[at]));
  });
  toggle.ariaExpanded = false;
  return toggle;
}

const part = (title, content) => [tag("h4", title), content];

function describe(batch, details) {
  const innerLoop = ([address, ...counts]) => [button("button.link", address, () => showInside(address)), ...counts];
  const { inner, tables, contents } = details;
  return tag(
    "div.inside",
    part("Records and their messages", recordTable(batch, details)),
    inner.length ? part("Inner loops", pagedTable(["Loop", "Read", "Batches"], inner, innerLoop)) : null,
    Object.entries(tables).flatMap(([title, rows]) => part(title, pagedTable(headings[title], rows))),
    contents ? part("Contents", paged(contents, CHARACTERS_ON_A_PAGE, (text) => tag("pre", text))) : null,
  );
}

/** The records that were searched for come first, then those that failed. */
function recordTable(batch, { numbers, lines, marks }) {
  const text = query();
  const precedence = ["unknown", "rejected", "not_sent", "accepted"];
  const records = marks.flatMap(([outcome, basis, message, positions]) =>
    positions.map((at) => ({ at, outcome, basis, message, sought: text !== "" && isNamed(batch.names[at], text) })),
  );
  const rank = (record) => precedence.indexOf(record.outcome);
  records.sort((a, b) => b.sought - a.sought || rank(a) - rank(b) || a.at - b.at);
  const heading = ["Record", "Line", "Key", "Outcome", "Known by", "Message"];
  return pagedTable(heading, records, ({ at, outcome, basis, message, sought }) => {
    const key = typeof batch.names[at] === "string" ? tag(sought ? "mark" : "span", batch.names[at]) : null;
    return [numbers[at], lines[at] || null, key, badge(outcome), basis, message];
  });
}

// Starting

function start() {
  for (const value of ["any", ...OUTCOMES]) {
    const radio = Object.assign(tag("input"), { type: "radio", name: "outcome", value, checked: value === "any" });
    byId("outcomes").append(tag("label", radio, words(value), " ", tag("b")));
  }
  byId("loop").append(new Option("All loops", ""), ...loops.map((loop, at) => new Option(loop.name, at)));
  byId("loop-choice").hidden = loops.length < 2;
  byId("browser").addEventListener("input", showResults);
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
  showResults();
  byId("browser").hidden = false;
  byId("listing").classList.add("print-only");
}

if (loops.some((loop) => loop.batches.length || loop.asides.length)) start();
