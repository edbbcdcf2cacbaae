"use strict";
// Saves each label as it is given. What could not be saved is said beside it, and tried again.
(() => {
  const words = document.querySelector("#label-words").dataset;

  // Unlike a cookie, this storage is not shared with the other ports of this machine.
  const address = new URL(location.href);
  if (address.searchParams.has("token")) {
    localStorage.setItem("token", address.searchParams.get("token"));
    address.searchParams.delete("token");
    history.replaceState(null, "", address);
  }

  // Gives nothing once it is stored, and otherwise the cause.
  async function send(path, value) {
    try {
      const headers = { "X-Token": localStorage.getItem("token") ?? "" };
      const reply = await fetch(path, { method: "POST", headers, body: JSON.stringify(value) });
      return reply.ok ? "" : await reply.text();
    } catch {
      return words.lost;
    }
  }

  function say(place, text, unsaved = false) {
    const output = place.querySelector("output");
    output.textContent = unsaved ? `${words.unsaved} ${text}` : text;
    output.classList.toggle("unsaved", unsaved);
  }

  // How often each fieldset was changed, and those with a change that the book does not have yet.
  const changes = new Map();
  const unsaved = new Set();
  let saving = Promise.resolve();
  let timer;

  async function save(fieldset) {
    const sent = changes.get(fieldset);
    const inputs = [...fieldset.querySelectorAll("[data-as]")];
    const invalid = inputs.find((input) => !input.validity.valid);
    if (invalid) return say(fieldset, invalid.validationMessage, true);
    const given = inputs.filter((input) => (input.type === "radio" ? input.checked : input.value));
    const filled = Object.fromEntries(given.map((input) => [input.dataset.as, input.value.toWellFormed()]));
    const cause = await send(fieldset.form.dataset.address, { key: fieldset.dataset.key, ...filled });
    if (cause) {
      say(fieldset, cause, true);
      saveAfter(3000);
    } else if (changes.get(fieldset) === sent) {
      unsaved.delete(fieldset);
      say(fieldset, words.saved);
    }
  }

  // One request follows another, so that an earlier answer cannot overtake a later one.
  function saveAll() {
    clearTimeout(timer);
    return saving = saving.then(async () => {
      for (const fieldset of [...unsaved]) await save(fieldset);
    });
  }

  function saveAfter(milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(saveAll, milliseconds);
  }

  function changed(fieldset, milliseconds = 0) {
    changes.set(fieldset, (changes.get(fieldset) ?? 0) + 1);
    unsaved.add(fieldset);
    say(fieldset, "…");
    saveAfter(milliseconds);
  }

  addEventListener("input", ({ target }) => {
    if (target.matches("#labels *")) changed(target.closest("fieldset"), target.type === "radio" ? 0 : 700);
  });
  addEventListener("focusout", () => unsaved.size && saveAll());
  addEventListener("beforeunload", (event) => unsaved.size && saveAll() && event.preventDefault());

  // Takes over what another tab or the terminal has saved, which the next change would otherwise overwrite.
  async function catchUp() {
    const form = document.querySelector("#labels");
    if (!form) return;
    const before = new Map([...changes].filter(([fieldset]) => !unsaved.has(fieldset)));
    const text = await fetch(location.href).then((reply) => reply.text()).catch(() => "");
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("#labels");
    if (fresh?.dataset.address !== form.dataset.address) return;
    for (const fieldset of form.querySelectorAll("fieldset")) {
      if (changes.get(fieldset) !== before.get(fieldset)) continue;
      const inputs = fieldset.querySelectorAll("[data-as]");
      fresh.querySelectorAll(`[data-key="${fieldset.dataset.key}"] [data-as]`).forEach((stored, at) => {
        if (stored.type === "radio") inputs[at].checked = stored.checked;
        else if (inputs[at].value.trim() !== stored.value) inputs[at].value = stored.value;
      });
    }
  }
  addEventListener("focus", catchUp);
  addEventListener("pageshow", (event) => event.persisted && catchUp());

  // Keys that are pressed on the way to the next trial are not meant for this one.
  let leavingUntil = 0;

  addEventListener("click", async (event) => {
    const { target } = event;
    if (target.matches("#labels .clear")) {
      const fieldset = target.closest("fieldset");
      for (const input of fieldset.querySelectorAll("[type=radio]")) input.checked = false;
      for (const input of fieldset.querySelectorAll("[data-as=text]")) input.value = "";
      changed(fieldset);
    }
    // With the focus on a button, the arrow keys would change the label, and not scroll or turn the page.
    if (target.matches("#labels [type=radio]") && event.detail) target.closest("fieldset").focus({ preventScroll: true });
    const link = target.closest("a[href]:not([target], [download], [href^='#'])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (unsaved.size) {
      // A link waits for the labels that are on their way.
      event.preventDefault();
      leavingUntil = Infinity;
      await saveAll();
      location.assign(link.href);
    }
    leavingUntil = performance.now() + 3000;
  });

  addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.dataset.address) return;
    event.preventDefault();
    if (form.matches("#labels")) return saveAll();
    const cause = await send(`${form.dataset.address}&size=${form.size.valueAsNumber}`, {});
    if (cause) say(form, cause, true);
    else location.reload();
  });

  // A key answers the field that has the focus, or else the first open one, and moves on to the next.
  // A digit that follows at once goes on with the rating before it, where its scale reaches that far.
  let last;
  addEventListener("keydown", (event) => {
    if (event.target.matches("input:not([type=radio]), textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.repeat || performance.now() < leavingUntil || document.querySelector("dialog[open]")) return;
    const buttonOf = (field, value) => [...field?.querySelectorAll("[type=radio]") ?? []].find((each) => each.value === value);
    const fields = [...document.querySelectorAll("#labels fieldset:has([type=radio])")];
    const open = event.target.closest("#labels fieldset") ?? fields.find((each) => !each.querySelector(":checked"));
    const longer = last && (event.key === "0" || event.timeStamp - last.time < 1000) && buttonOf(last.field, last.value + event.key);
    const button = longer || buttonOf(open, { y: "true", n: "false" }[event.key.toLowerCase()] ?? event.key);
    if (!button?.checkVisibility()) return;
    event.preventDefault();
    button.click();
    last = { field: button.closest("fieldset"), value: button.value, time: event.timeStamp };
    const next = fields[fields.indexOf(last.field) + 1];
    (next?.checkVisibility() ? next : last.field).focus();
  });
})();
