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

  // The fieldsets with a change that the book does not have yet, each with the number of its changes.
  const unsaved = new Map();
  let saving = Promise.resolve();
  let timer;

  async function save(fieldset) {
    const changes = unsaved.get(fieldset);
    const inputs = [...fieldset.querySelectorAll("[data-as]")];
    const invalid = inputs.find((input) => !input.validity.valid);
    if (invalid) return say(fieldset, invalid.validationMessage, true);
    const given = inputs.filter((input) => (input.type === "radio" ? input.checked : input.value));
    const filled = Object.fromEntries(given.map((input) => [input.dataset.as, input.value.toWellFormed()]));
    const cause = await send(fieldset.form.dataset.address, { key: fieldset.dataset.key, ...filled });
    if (cause) {
      say(fieldset, cause, true);
      saveAfter(3000);
    } else if (unsaved.get(fieldset) === changes) {
      unsaved.delete(fieldset);
      say(fieldset, words.saved);
    }
  }

  // One request follows another, so that an earlier answer cannot overtake a later one.
  function saveAll() {
    clearTimeout(timer);
    return saving = saving.then(async () => {
      for (const fieldset of [...unsaved.keys()]) await save(fieldset);
    });
  }

  function saveAfter(milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(saveAll, milliseconds);
  }

  function changed(fieldset, milliseconds = 0) {
    unsaved.set(fieldset, (unsaved.get(fieldset) ?? 0) + 1);
    say(fieldset, "…");
    saveAfter(milliseconds);
  }

  addEventListener("input", ({ target }) => {
    if (target.matches("#labels *")) changed(target.closest("fieldset"), target.type === "radio" ? 0 : 700);
  });
  addEventListener("focusout", () => unsaved.size && saveAll());
  addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

  addEventListener("click", async (event) => {
    const { target } = event;
    if (target.matches("#labels .clear")) {
      const fieldset = target.closest("fieldset");
      for (const input of fieldset.querySelectorAll("[type=radio]")) input.checked = false;
      for (const input of fieldset.querySelectorAll("[data-as=text]")) input.value = "";
      changed(fieldset);
    }
    // A link waits for the labels that are on their way.
    const link = target.closest("a[href]:not([target])");
    if (link && unsaved.size && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
      event.preventDefault();
      await saveAll();
      location.assign(link.href);
    }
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
  addEventListener("keydown", (event) => {
    if (event.target.matches("input:not([type=radio]), textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
    const value = { y: "true", n: "false" }[event.key] ?? event.key;
    const fields = [...document.querySelectorAll("#labels fieldset:has([type=radio])")];
    const field = event.target.closest("#labels fieldset") ?? fields.find((each) => !each.querySelector(":checked"));
    const button = [...field?.querySelectorAll("[type=radio]") ?? []].find((each) => each.value === value);
    if (!button?.checkVisibility() || event.repeat || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    button.click();
    const next = fields[fields.indexOf(field) + 1]?.querySelector("[type=radio]");
    (next?.checkVisibility() ? next : button).focus();
  });
})();
