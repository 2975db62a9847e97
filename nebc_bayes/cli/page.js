"use strict";
// Users' text enters the page only as textContent, so that it is never read as markup.
const $ = (id) => document.getElementById(id);
const page = JSON.parse($("content").textContent);
const KEYS = [..."1234567890abcdefghijklmnopqrstuvwxyz"];
const STORE = `nebc-bayes ${page.id}`;
const hasTags = page.separator !== null;
const size = page.rows.length;

// An answer is a list of names, "skipped", or null for a row that has not been seen.
// `ticked` holds the tags of the present row until they are confirmed.
let work = { at: 0, answers: Array(size).fill(null), ticked: [], added: [], saved: true };

function element(tag, text, parent) {
  const made = Object.assign(document.createElement(tag), { textContent: text, dir: "auto" });
  return parent.appendChild(made);
}

function useStorage(action) {
  try {
    action();
  } catch {
    $("notice").textContent = "This browser will not keep your work. Save before you leave.";
  }
}

function restore() {
  useStorage(() => (work = JSON.parse(localStorage.getItem(STORE)) ?? work));
  show();
}

function update() {
  useStorage(() => localStorage.setItem(STORE, JSON.stringify(work)));
  show();
}

function goTo(position) {
  work.at = Math.max(0, Math.min(position, size));
  work.ticked = Array.isArray(work.answers[work.at]) ? [...work.answers[work.at]] : [];
  $("search").value = "";
  update();
  window.scrollTo(0, 0);
  $("row").scrollTop = 0;
}

function answer(value) {
  if (work.at === size) return;
  if (JSON.stringify(value) !== JSON.stringify(work.answers[work.at])) work.saved = false;
  work.answers[work.at] = value;
  goTo(work.at + 1);
}

// Passing a row that has an answer leaves that answer alone.
const skip = () => answer(work.answers[work.at] ?? "skipped");
const confirmTags = () => answer([...work.ticked].sort());

function choose(name) {
  if (!hasTags) return answer([name]);
  const others = work.ticked.filter((tag) => tag !== name);
  work.ticked = others.length < work.ticked.length ? others : [...others, name];
  $("search").value = "";
  update();
}

function add(name) {
  const isNoTag = name.toLowerCase() === page.noTag || name.endsWith("?");
  if (hasTags && (name.includes(page.separator) || isNoTag)) {
    $("notice").textContent =
      `A tag cannot be “${page.noTag}”, contain “${page.separator}” or end in “?”.`;
    return;
  }
  $("notice").textContent = page.listed
    ? `“${name}” is new. It must join the list of classes before the next run.`
    : "";
  work.added.push(name);
  choose(name);
}

function showRow() {
  $("row").replaceChildren();
  if (work.at === size) return element("dd", "That was the last row.", $("row"));
  page.shown.forEach((column, place) => {
    const [text, picture] = [page.rows[work.at][column], page.pictures[work.at][column]];
    if (!text.trim()) return;
    element("dt", page.columns[column], $("row"));
    const cell = element("dd", text, $("row"));
    if (picture) cell.prepend(Object.assign(new Image(), { src: picture, alt: text }));
    else if (place < page.leading) cell.className = "leading";
  });
}

function showClasses() {
  const typed = $("search").value.trim().replace(/\s+/g, " ");
  const wanted = typed.toLowerCase();
  const all = [...page.classes, ...work.added.map((name) => ({ name, about: "", depth: 0 }))];
  const rank = ({ name, about }) => {
    const own = name.toLowerCase();
    return [own === wanted, own.startsWith(wanted), own.includes(wanted),
      about.toLowerCase().includes(wanted)].indexOf(true);
  };
  const found = all.filter((each) => rank(each) >= 0).sort((a, b) => rank(a) - rank(b));
  const list = $("classes");
  const button = (key, text, act) => {
    const made = element("button", "", list);
    element("kbd", key, made);
    element("span", text, made);
    return Object.assign(made, { onclick: act, disabled: work.at === size });
  };
  list.replaceChildren();
  for (const each of found) {
    const key = KEYS[all.indexOf(each)] ?? "";
    const made = button(typed ? "" : key, each.name, () => choose(each.name));
    const about = [each.about, each.isParent ? "(if you cannot tell which below)" : ""];
    if (about.join("")) element("small", about.join(" ").trim(), made);
    made.dataset.key = key;
    made.style.marginInlineStart = `${typed ? 0 : 1.2 * each.depth}rem`;
    made.setAttribute("aria-pressed", work.ticked.includes(each.name));
  }
  if (typed && !found.some((each) => rank(each) === 0)) button("+", `Add “${typed}”`, () => add(typed));
  if (typed) list.firstChild.className = "first";
}

function show() {
  const left = work.answers.filter((each) => each === null).length;
  const skipped = work.answers.filter((each) => each === "skipped").length;
  const place = work.at < size ? `Row ${work.at + 1} of ${size} · ` : "";
  $("count").textContent = `${place}${left} left${skipped ? ` · ${skipped} skipped` : ""}`;
  Object.assign($("progress"), { max: size, value: size - left });
  $("next").hidden = work.at < size && !(work.saved && left < size);
  $("state").textContent = work.saved ? "Your answers are saved." : "Now save your answers.";
  $("back").disabled = work.at === 0;
  $("skip").disabled = $("confirm").disabled = work.at === size;
  $("skip").textContent = Array.isArray(work.answers[work.at]) ? "Keep →" : "Skip →";
  $("confirm").textContent = work.ticked.length ? "Done ⏎" : "No tag ⏎";
  // The buttons are made anew, so the focus must be handed on.
  const focused = [...$("classes").children].indexOf(document.activeElement);
  showRow();
  showClasses();
  $("classes").children[focused]?.focus({ preventScroll: true });
}

function save() {
  // A leading apostrophe keeps a spreadsheet from running a cell. The command takes it off.
  const quoted = (cell) => `"${cell.replace(/^\s*(?=[-+=@])/, "'").replaceAll('"', '""')}"`;
  const lines = [page.columns];
  work.answers.forEach((names, row) => {
    if (names === null) return; // It may be asked again.
    const label = names === "skipped" ? "" : names.join(page.separator ?? "") || page.noTag;
    lines.push(page.rows[row].map((cell, column) => (column === page.label ? label : cell)));
  });
  if (lines.length === 1) return ($("notice").textContent = "There is no answer to save yet.");
  const text = "\ufeff" + lines.map((line) => line.map(quoted).join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: page.file }).click();
  work.saved = true;
  update();
  window.scrollTo(0, 0);
}

function onKey(event) {
  const { key, target } = event;
  const isCommand = event.ctrlKey || event.metaKey;
  if (event.isComposing || event.altKey || (isCommand && key !== "s")) return;
  if (isCommand) save();
  else if (target === $("search")) {
    if (key !== "Enter" && key !== "Escape") return;
    if (key === "Enter" && target.value.trim()) $("classes").firstChild.click();
    target.value = "";
    target.blur();
    showClasses();
  } else if (key === "ArrowLeft") goTo(work.at - 1);
  else if (event.repeat && key !== "Tab" && !key.startsWith("Arrow")); // A held key answers once.
  else if (key === "ArrowRight") skip();
  else if (key === "/" || key === "+") $("search").focus();
  else if (key === "Enter" && hasTags && (target.tagName !== "BUTTON" || target.dataset.key !== undefined)) confirmTags();
  else if (KEYS.includes(key.toLowerCase())) $("classes").querySelector(`[data-key="${key.toLowerCase()}"]`)?.click();
  else return;
  event.preventDefault();
}

$("search").placeholder = `Search, or add a new ${hasTags ? "tag" : "class"}`;
$("search").setAttribute("aria-label", $("search").placeholder);
$("search").oninput = showClasses;
$("confirm").hidden = !hasTags;
$("confirm").onclick = confirmTags;
$("back").onclick = () => goTo(work.at - 1);
$("skip").onclick = skip;
$("save").onclick = save;
document.addEventListener("keydown", onKey);
window.addEventListener("storage", restore); // The same page may be open in another tab.
window.addEventListener("beforeunload", (event) => work.saved || event.preventDefault());
restore();
