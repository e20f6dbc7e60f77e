// Loads the slow parts of a page after it. Their HTML comes from the server's templates, escaped.

import { all, answered, element, fill, one, problemsOf } from "./console.js";

const underWay = new WeakMap();

async function load(part, address, body) {
  underWay.get(part)?.abort();
  const { signal } = underWay.set(part, new AbortController()).get(part);
  const waiting = element("p", { className: "waiting", textContent: part.dataset.waiting });
  if (!part.childElementCount) part.append(waiting);
  part.ariaBusy = "true";
  try {
    const request = { method: body ? "POST" : "GET", headers: { "X-Part": "1" }, body, signal };
    part.innerHTML = await (await answered(address, request)).text();
    const onward = one("[data-go]", part);
    if (onward) location.replace(onward.href);
    const title = one("[data-title]", part); // a handle that only a worker knew
    if (title) one("h1").replaceChildren(...title.childNodes);
    markShown();
  } catch (error) {
    if (signal.aborted) return;
    const note = element("p", { className: "note warn row" });
    part.replaceChildren(fill(note, "span", problemsOf(error, reasonField?.form)));
    const onclick = () => load(part, address, body);
    const again = element("button", { type: "button", textContent: "Try again", onclick });
    if (error.status === 401 || !(error.status < 500)) note.append(again);
  }
  part.ariaBusy = null;
}

// A lookup is audited with a reason, which the tab remembers for whoever is signed in

const reasonField = one("[data-reason]");
const reasonKey = `reason of ${reasonField?.dataset.reason}`;

function loadPart(part) {
  const address = new URL(part.dataset.load, location.href);
  if ("audited" in part.dataset) {
    if (!sessionStorage.getItem(reasonKey)) return;
    address.searchParams.set("reason", sessionStorage.getItem(reasonKey));
  }
  load(part, address);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form !== reasonField?.form) return;
  event.preventDefault();
  sessionStorage.setItem(reasonKey, reasonField.value.trim());
  if (!form.dataset.into) return all("[data-audited]").forEach(loadPart);
  const part = one(form.dataset.into);
  part.replaceChildren();
  load(part, form.action, new FormData(form));
});

// A crew's link opens its evidence in place

function markShown() {
  for (const link of all("[data-shows]")) {
    link.ariaCurrent = link.dataset.shows === one("#evidence").dataset.load ? "true" : null;
  }
}

document.addEventListener("click", (event) => {
  const [link, evidence] = [event.target.closest("[data-shows]"), one("#evidence")];
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.getAttribute("href"));
  evidence.dataset.load = link.dataset.shows;
  markShown();
  loadPart(evidence);
  evidence.scrollIntoView({ block: "nearest", behavior: "smooth" });
});

// Files of history are shown as they will be read, whenever they or the options change

const READING = ["history", "format", "date_order", "encoding", "platform", "field"];

document.addEventListener("change", ({ target: { form, name } }) => {
  const part = form && READING.includes(name) && one("[data-preview]", form);
  if (!part) return;
  underWay.get(part)?.abort();
  if (!form.elements.history.files.length) return part.replaceChildren();
  const fields = new FormData();
  for (const [key, value] of new FormData(form)) {
    if (READING.includes(key)) fields.append(key, value);
  }
  load(part, part.dataset.preview, fields);
});

// Where habits lie above the posts, a tap on a habit or a mark brings the other into view

document.addEventListener("click", ({ target }) => {
  const evidence = target.closest(".evidence");
  const legend = evidence && one(".legend", evidence);
  if (!legend || getComputedStyle(legend).position !== "sticky") return;
  const marked = target.closest("mark")?.dataset.habits.split(" ") ?? [];
  const rows = all("[data-habit]", legend);
  for (const row of rows) row.classList.toggle("lit", marked.includes(row.dataset.habit));
  if (one(".lit", legend)) legend.scrollTop = one(".lit", legend).offsetTop;
  const habit = target.closest("[data-habit]")?.dataset.habit;
  if (habit) one(`mark[data-habits~="${habit}"]`, evidence)?.scrollIntoView({ block: "center" });
});

if (reasonField) reasonField.value = sessionStorage.getItem(reasonKey) ?? "";
all("[data-load]").forEach(loadPart);
