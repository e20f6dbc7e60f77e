// Pages come from the server whole. This sends their forms to the API, keeps them fresh, and
// gives them keys. It writes text only with textContent, and never cuts a post's text.

const REFRESH_MS = 2000;
export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export function fill(box, tag, lines) {
  const nodeOf = (line) => (line instanceof Node ? line : element(tag, { textContent: line }));
  box.replaceChildren(...lines.map(nodeOf));
  return box;
}

// The API

async function call(api, fields, isUpload) {
  let [method, path] = api.split(" ");
  const request = { method };
  if (method === "DELETE") path += `?${new URLSearchParams(fields)}`;
  else if (isUpload) {
    request.body = new FormData();
    for (const [name, values] of Object.entries(fields)) {
      for (const value of [values].flat()) request.body.append(name, value);
    }
  } else {
    request.body = JSON.stringify(fields);
    request.headers = { "Content-Type": "application/json" };
  }
  return (await answered(path, request)).json().catch(() => null);
}

export async function answered(address, request) {
  const response = await fetch(address, request).catch(() => {
    throw new Error("The service is not answering, or the upload is too large.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  const message = refusal?.detail ?? `The service answered ${response.status}.`;
  throw Object.assign(new Error(message), refusal, { status: response.status });
}

class Cancelled extends Error {}

async function ask(title, lines, yes = "Go ahead") {
  const dialog = one("#question");
  one("h2", dialog).textContent = title;
  fill(one("div", dialog), "p", lines);
  one("[value=yes]", dialog).textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  if (!dialog.returnValue) throw new Cancelled();
}

// Asks what the API questions. Only what was agreed to is forced: more may have changed meanwhile.
async function send(api, fields, isUpload, agreed) {
  try {
    return await call(api, fields, isUpload);
  } catch (error) {
    if (!error.can_force) throw error;
    if (error.message === agreed) return call(api, Object.assign(fields, { force: true }), isUpload);
    await ask("Are you sure?", [error.message]);
    return send(api, fields, isUpload, error.message);
  }
}

// Forms

// An edit sends only what was changed, so that it undoes no colleague's, and there blank clears.
function fieldsOf(form) {
  const [fields, data] = [{}, new FormData(form)];
  const isEdit = form.dataset.api.startsWith("PATCH");
  for (const name of data.keys()) {
    const control = one(`[name=${name}]`, form);
    const values = data.getAll(name).filter((value) => value.name ?? value);
    const shown = control.defaultValue?.replace(/[\r\n]/g, "") ?? one(":default", control)?.value;
    if (control.matches("textarea")) fields[name] = control.value.match(/\S.*/g) ?? [];
    else if (control.matches("[type=checkbox], [multiple]")) fields[name] = values;
    else if (isEdit && control.type !== "hidden") {
      if (control.value !== shown) fields[name] = control.value;
    } else if (values.length) fields[name] = values[0];
  }
  return fields;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const some = (names) => (names.length > 1 ? counted(names.length, "author") : names[0]);

function inWords(answer, isPreview) {
  if (typeof answer === "string") return [`Watched until ${answer.slice(0, 10)}.`];
  if (answer?.secret) {
    const link = answer.link ? ["Or a link that signs one browser in, within the hour:"] : [];
    const token = [`The token of ${answer.name}, which cannot be shown again:`, answer.secret];
    return [...token, ...link, answer.link].filter(Boolean);
  }
  if (!answer?.skipped) return answer?.lines ?? answer?.notices ?? [];
  const { added, updated, posts, skipped, notices } = answer;
  return [
    added.length && (isPreview ? added.join(" · ") : `Now watching ${some(added)}.`),
    updated.length && `Updated ${some(updated)}.`,
    posts && `${isPreview ? "With" : "Took in"} ${counted(posts, "post")} of history.`,
    ...Object.entries(skipped).map(([reason, count]) => `Skipped ${count}: ${reason}.`),
    ...notices,
  ].filter(Boolean);
}

function labelOf(form, name) {
  const control = form && one(`[name="${CSS.escape(name)}"]`, form);
  const label = control?.ariaLabel ?? control?.labels?.[0]?.firstChild.textContent.trim();
  return `“${label ?? name.replaceAll("_", " ")}”`;
}

export function problemsOf(error, form) {
  const faults = Object.entries(error.fields ?? {});
  if (faults.length) return faults.map(([name, fault]) => `${labelOf(form, name)} ${fault}.`);
  return error.status === 401 && form?.id !== "sign-in" ? [signInAgain()] : [error.message];
}

function signInAgain() {
  const href = `/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`;
  const line = element("span", { textContent: "Your sign-in has ended. " });
  line.append(element("a", { href, target: "_blank", textContent: "Sign in" }), ", then try again.");
  return line;
}

function say(form, lines, className) {
  form.append(fill(element("output", { className, role: "alert" }), "span", lines));
}

async function submit(form) {
  const [fields, isUpload] = [fieldsOf(form), form.enctype === "multipart/form-data"];
  // Only where the account is typed: other messages hold names, which may have braces too.
  const isTyped = one("[name=account]:not([type=hidden])", form);
  const naming = (text) => (isTyped ? text.replace("{account}", () => fields.account) : text);
  const { api, done, then, undo, confirm: question } = form.dataset;
  if (question && !confirm(naming(question))) return;
  if ("askFirst" in form.dataset) {
    const plan = await send(api, Object.assign(fields, { preview: true }), isUpload);
    await ask(`Watch ${counted(plan.added.length, "author")}?`, inWords(plan, true), "Watch them");
    delete fields.preview;
  }
  const lines = inWords(await send(api, fields, isUpload));
  if ("show" in form.dataset) {
    form.reset();
    return say(form, lines, "note");
  }
  if ("stay" in form.dataset) return refresh(form);
  if (form.dataset.draft) sessionStorage.removeItem(form.dataset.draft);
  if (api === "DELETE /api/session") sessionStorage.clear();
  const taking = undo && { alert: undo, seen: fields.decision };
  go(then, done !== undefined && [naming(done), ...lines].filter(Boolean), taking);
  await new Promise(() => {}); // it stays busy while the next page loads
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return form.popover && form.hidePopover();
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  one("output", form)?.remove();
  await submit(form).catch((error) => {
    if (!(error instanceof Cancelled)) say(form, problemsOf(error, form), "note bad");
  });
  form.ariaBusy = null;
});

// A filter applies at once. An arrow key changes a closed list, so the next page hands it back.
document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-eager] select")) return;
  sessionStorage.setItem("focus", target.name);
  target.form.requestSubmit();
});

// An export takes the filters as they stand, entered or not.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.id !== "export" || !one("#filters")) return;
  for (const [name, value] of new FormData(one("#filters"))) formData.set(name, value);
});

// An unrecorded verdict and its note outlast the page, until the tab is closed or signed out.
function keepDraft(form) {
  const { decision, note } = form.elements;
  [decision.value, note.value] = JSON.parse(sessionStorage.getItem(form.dataset.draft)) ?? ["", ""];
  form.addEventListener("input", () => {
    sessionStorage.setItem(form.dataset.draft, JSON.stringify([decision.value, note.value]));
  });
}

// A message that outlives the page that caused it

function go(address, lines, undo) {
  if (lines) sessionStorage.setItem("toast", JSON.stringify({ lines, undo }));
  if (address) location.assign(address);
  else location.reload();
}

function toast({ lines, undo }) {
  const box = one("#toast");
  box.replaceChildren(fill(element("div"), "p", lines));
  if (undo) {
    const button = element("button", { textContent: "Undo", title: "z" });
    button.dataset.key = "z";
    button.onclick = () =>
      send(`DELETE /api/alerts/${undo.alert}/verdict`, { seen: undo.seen }).then(
        (answer) => go(`/alerts/${undo.alert}`, ["Verdict undone.", ...answer.notices]),
        complain,
      );
    box.append(button);
  }
  const close = () => (box.hidden = true);
  box.append(element("button", { textContent: "×", ariaLabel: "Close", onclick: close }));
  box.hidden = false;
  clearTimeout(toast.timer);
  if (lines.length === 1) toast.timer = setTimeout(close, 10_000);
}

const complain = (error) => error instanceof Cancelled || toast({ lines: problemsOf(error) });

// Live regions. Each is replaced only if the server's version of it has changed.

const LIVE = "#live, [data-live]";
const served = new Map(all(LIVE).map((region) => [region.id, region.innerHTML]));

let refreshes = 0;

async function refresh(finished) {
  // Counts of posts and times move with no change to any alert, so every third asks for the page.
  const headers = { "X-Change": (++refreshes % 3 && one("#live").dataset.change) || "" };
  const response = await fetch(location.href, { headers }).catch(() => null);
  one("#offline").hidden = Boolean(response) && response.status < 500;
  if (response?.redirected || response?.status === 404) return location.reload();
  if (response?.status !== 200) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of all(LIVE, page)) {
    const region = document.getElementById(fresh.id);
    const isSelecting = !getSelection().isCollapsed && region.contains(getSelection().anchorNode);
    if (isSelecting || all("form[aria-busy]", region).some((form) => form !== finished)) continue;
    Object.assign(region.dataset, fresh.dataset);
    if (served.get(fresh.id) !== fresh.innerHTML) redraw(region, fresh);
  }
}

function redraw(region, fresh) {
  const identity = (it) => it.href || it.name || it.textContent;
  const focused = region.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = all(".flush", region).map((card) => [card.scrollLeft, card.scrollTop]);
  served.set(fresh.id, fresh.innerHTML);
  region.replaceChildren(...fresh.childNodes);
  all(".flush", region).forEach((card, at) => card.scrollTo(...(scrolled[at] ?? [0, 0])));
  const again = all("a, button, select", region).find((it) => identity(it) === focused);
  again?.focus({ preventScroll: true });
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

// An alert's page leads back to, and on through, the queue as it was last filtered.

function followQueue() {
  const filters = new URLSearchParams(sessionStorage.getItem("queue") ?? "");
  one("#back").href = `/alerts${sessionStorage.getItem("queue") ?? ""}`;
  filters.set("rank", new URLSearchParams(location.search).get("rank") ?? "");
  one("#next").search = filters;
  one("[data-draft]")?.setAttribute("data-then", one("#next").href);
}

// Keys. The queue's cursor is the focus, so Enter and screen readers need nothing more.

const currentRow = () => document.activeElement.closest("[data-alert]");

function move(by) {
  const rows = all("[data-alert]");
  const row = currentRow() ? rows[rows.indexOf(currentRow()) + by] : rows[0];
  if (row) one("a", row).focus();
}

function takeRow() {
  const assignee = one("#live").dataset.me;
  const path = `/api/alerts/${currentRow().dataset.alert}/assignee`;
  if (assignee) send(`PUT ${path}`, { assignee }).then(() => refresh(), complain);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (one("dialog[open]")) return;
  if (key === "Escape") return target.blur();
  if (target.matches("input:not([type=radio]), textarea, select")) return;
  const bound = all("[data-key]").findLast((it) => it.dataset.key === key && it.checkVisibility());
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "a" && currentRow()) takeRow();
  else if (key === "/" && bound) bound.select();
  else if (bound) bound.click();
  else return;
  event.preventDefault();
});

// Pointing at a habit shows where it is in the posts

function spotlight({ target }) {
  const habit = target.closest?.("[data-habit]")?.dataset.habit;
  for (const mark of all("mark")) {
    const shows = mark.dataset.habits.split(" ").includes(habit);
    mark.classList.toggle("lit", shows);
    mark.classList.toggle("faded", habit !== undefined && !shows);
  }
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "" : other;
  localStorage.setItem("theme", root.dataset.theme);
}

function signIn(form) {
  const wanted = URL.parse(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  form.dataset.then = wanted?.origin === location.origin ? wanted.href : "/alerts";
  if (location.hash) {
    form.elements.secret.value = location.hash.slice(1);
    history.replaceState(null, "", location.pathname);
    form.requestSubmit();
  }
}

// Start

if (one("#sign-in")) {
  signIn(one("#sign-in"));
  addEventListener("hashchange", () => signIn(one("#sign-in")));
}
if (one("#live")) setTimeout(keepFresh, REFRESH_MS);
if (location.pathname === "/alerts") sessionStorage.setItem("queue", location.search);
if (one("#next")) followQueue();
all("[data-draft]").forEach(keepDraft);
one("#filters")?.elements[sessionStorage.getItem("focus")]?.focus();
sessionStorage.removeItem("focus");
one("#theme")?.addEventListener("click", switchTheme);
for (const type of ["pointerover", "focusin"]) document.addEventListener(type, spotlight);
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
document.addEventListener("click", ({ target }) => {
  // Also for the verdict already chosen, or the note's letters would be taken as keys.
  if (target.name === "decision") target.form.elements.note.focus();
  const row = !target.closest("a") && getSelection().isCollapsed && target.closest("[data-alert]");
  if (row) one("a", row).click();
});
if (sessionStorage.getItem("toast")) toast(JSON.parse(sessionStorage.getItem("toast")));
sessionStorage.removeItem("toast");
