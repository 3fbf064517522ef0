// The list of records and batches. Text from the run enters the page as text nodes only, never as markup.

const OUTCOMES = ["accepted", "rejected", "unknown", "not_sent"];
const BATCHES_ON_A_PAGE = 50;
const RECORDS_ON_A_PAGE = 25;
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

/** A message, with what it quotes in backticks set as code. */
const prose = (text) => text && tag("span", text.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? tag("code", piece) : piece)));
const badge = (outcome) => tag(`span.badge.${outcome}`, words(outcome));
const button = (selector, label, onclick) => Object.assign(tag(selector, label), { type: "button", onclick });

/** Numbers and sums stand to the right. A column that is empty throughout is left out. */
function table(heading, rows) {
  const isNumber = (at) => heading[at] === "Amount" || rows.some((row) => typeof row[at] === "number");
  const columns = heading
    .map((name, at) => ({ name, at, kind: isNumber(at) ? ".number" : "" }))
    .filter(({ at }) => rows.some((row) => !isEmpty(row[at])));
  const head = columns.map(({ name, kind }) => Object.assign(tag(`th${kind}`, name), { scope: "col" }));
  const cell = (row, { name, at, kind }) => {
    const element = tag(`td${kind}`, row[at]);
    element.dataset.label = name;
    return element;
  };
  const body = rows.map((row) => tag("tr", columns.map((column) => cell(row, column))));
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

const { run, headings, outcomes, loops } = await unpack("index");
const search = byId("search");
const query = () => searchable(search.value.trim());
const chosenOutcome = () => document.querySelector("#outcomes :checked").value;
const chosenLoops = () => (byId("loop").value ? [loops[byId("loop").value]] : loops);

for (const loop of loops) {
  const fates = loop.fates.map(([outcome, how, reason]) => ({ outcome, how, reason, text: searchable(reason) }));
  loop.records = loop.records.map(([number, line, key, batch, fate, file, id, amount]) => (
    { loop, number, line, key, batch, fate: fates[fate], file, id, amount, text: searchable(key) }
  ));
}

/** Whether the text is a batch's address, "batch 15", or the id of something that ran in it. */
function namesBatch(batch, text) {
  if (text.match(/^batch\s*#?([\d,]+)$/)?.[1].replaceAll(",", "") === String(batch.number)) return true;
  if (text.includes("/") && searchable(`${addressOf(batch)}/`).startsWith(text.replace(/\/?$/, "/"))) return true;
  return batch.ids.some((id) => searchable(id) === text);
}

/** 0 for an exact match, higher for a looser one, and -1 for none. */
function closeness(record, text, batches) {
  if ((record.key ? record.text : String(record.number)) === text) return 0;
  if (record.id && searchable(record.id) === text) return 0;
  if (batches.has(record.batch)) return 1;
  if (record.text.includes(text)) return 2;
  return record.fate.text.includes(text) ? 3 : -1;
}

function matching(text) {
  const batches = chosenLoops().flatMap((loop) => loop.batches);
  const named = batches.filter((batch) => text && (namesBatch(batch, text) || searchable(batch.key).includes(text)));
  const addresses = new Set(named.map(addressOf));
  // With nothing to search for, what needs attention comes first.
  const urgent = ["unknown", "rejected", "invalid"];
  const urgency = ({ fate }) => (urgent.includes(fate.outcome) ? urgent.indexOf(fate.outcome) : urgent.length);
  const ranks = [[], [], [], []];
  for (const loop of chosenLoops()) {
    for (const record of loop.records) ranks[text ? closeness(record, text, addresses) : urgency(record)]?.push(record);
  }
  return { batches, addresses, records: ranks.flat(), exact: text ? ranks[0] : [] };
}

let found = [];

function showResults() {
  const [text, outcome] = [query(), chosenOutcome()];
  const { batches, addresses, records, exact } = matching(text);
  const counts = { any: records.length };
  for (const { fate } of records) counts[fate.outcome] = (counts[fate.outcome] ?? 0) + 1;
  for (const choice of byId("outcomes").children) {
    choice.querySelector("b").textContent = shown(counts[choice.control.value] ?? 0);
  }
  found = outcome === "any" ? records : records.filter(({ fate }) => fate.outcome === outcome);
  // A batch that only holds a similar key must not pass for that of the record sought.
  const holding = new Set((exact.length && outcome === "any" ? exact : found).map((record) => record.batch));
  const isShown = (address) => holding.has(address) || (outcome === "any" && (!text || addresses.has(address)));
  const foundBatches = batches.filter((batch) => isShown(addressOf(batch)));
  const total = chosenLoops().reduce((sum, loop) => sum + loop.records.length, 0);
  const exactly = text && found.length && !addresses.size ? ` Exact matches: ${shown(exact.length)}.` : "";
  byId("found").textContent = `${shown(found.length)} of ${shown(total)} ${total === 1 ? "record" : "records"}.${exactly}`;
  byId("found-records").replaceChildren(...(found.length ? part("Records", recordTable(found, RECORDS_ON_A_PAGE)) : []));
  byId("found-batches").replaceChildren(
    ...(foundBatches.length ? part("Batches", paged(foundBatches, BATCHES_ON_A_PAGE, batchTable)) : []),
  );
}

const currentView = () => ({ text: search.value, loop: byId("loop").value, outcome: chosenOutcome() });

function show({ text, loop, outcome }) {
  search.value = text;
  byId("loop").value = loop;
  document.querySelector(`#outcomes [value=${outcome}]`).checked = true;
  showResults();
}

/** The browser's Back button returns to the view before. */
function showInside(address) {
  history.replaceState(currentView(), "");
  show({ text: `${address}/`, loop: "", outcome: "any" });
  history.pushState(currentView(), "");
  search.focus();
}

// Records

const RECORD_HEADING = ["Key", "Outcome", "Reason", "How we know", "Amount", "Server's id", "Loop", "File", "Record", "Line", "Batch"];

function cellsOf({ key, fate, amount, id, loop, file, number, line, batch }) {
  const loopName = loops.length > 1 ? loop.name : "";
  return [key, words(fate.outcome), fate.reason, fate.how, amount, id, loopName, file, number, line || null, batch];
}

function recordTable(records, size) {
  const text = query();
  const row = (record) => {
    const [key, , reason, ...rest] = cellsOf(record);
    return [key && tag(record.text === text ? "mark" : "span", key), badge(record.fate.outcome), prose(reason), ...rest];
  };
  return paged(records, size, (some) => table(RECORD_HEADING, some.map(row)));
}

function recordsOf(batch) {
  const address = addressOf(batch);
  const own = loops.find((loop) => loop.batches.includes(batch)).records.filter((record) => record.batch === address);
  const rank = (record) => (record.text && record.text === query() ? 0 : record.fate.outcome === "accepted" ? 2 : 1);
  return own.sort((a, b) => rank(a) - rank(b) || a.number - b.number);
}

/** A spreadsheet must take a cell as text, never as a formula. */
const inert = (cell) => (/^\s*[=+\-@]/.test(cell) && !/^[+-]?[\d.,]+$/.test(cell) ? `'${cell}` : cell);
const quoted = (cell) => (/[",\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
const csvLine = (cells) => cells.map((cell) => quoted(inert(String(cell ?? "")))).join(",");

async function copyKeys() {
  const lines = found.map((record) => csvLine([record.key || record.number]));
  try {
    await navigator.clipboard.writeText(lines.join("\n"));
    byId("found").textContent = `Copied ${shown(lines.length)}.`;
  } catch {
    byId("found").textContent = "The browser did not allow copying. Save the list instead.";
  }
}

function saveRecords() {
  const lines = [RECORD_HEADING, ...found.map(cellsOf)].map((cells) => `${csvLine(cells)}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  Object.assign(tag("a"), { href, download: `${run}-records.csv` }).click();
}

// Batches

function batchTable(batches) {
  const heading = ["Batch", "Outcome", "Key", "Records", "Accepted", "Rejected", "Unknown", "Not sent", "Bytes", "Amount"];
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
    part("Its records", recordTable(recordsOf(batch), ROWS_ON_A_PAGE)),
    inner.length ? part("Inner loops", pagedTable(["Loop", "Read", "Batches"], inner, innerLoop)) : null,
    Object.entries(tables).flatMap(([title, rows]) => part(title, pagedTable(headings[title], rows))),
    contents ? part("Contents", paged(contents, CHARACTERS_ON_A_PAGE, (text) => tag("pre", text))) : null,
  );
}

// Starting

function start() {
  const present = outcomes.filter((outcome) => loops.some((loop) => loop.fates.some(([one]) => one === outcome)));
  for (const value of ["any", ...present]) {
    const radio = Object.assign(tag("input"), { type: "radio", name: "outcome", value, checked: value === "any" });
    byId("outcomes").append(tag("label", radio, words(value), " ", tag("b")));
  }
  byId("loop").append(new Option("All loops", ""), ...loops.map((loop, at) => new Option(loop.name, at)));
  byId("loop-choice").hidden = loops.length < 2;
  byId("browser").addEventListener("input", showResults);
  byId("copy").onclick = copyKeys;
  byId("save").onclick = saveRecords;
  window.addEventListener("popstate", ({ state }) => state && show(state));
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

if (loops.some((loop) => loop.batches.length || loop.records.length)) start();
