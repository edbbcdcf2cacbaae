"use strict";

const compare = document.getElementById("compare");
if (compare) {
  const update = () => {
    compare.disabled = compare.form.querySelectorAll(":checked").length !== 2;
  };
  compare.form.addEventListener("change", update);
  addEventListener("pageshow", update);
}

// The list stays still while someone reads it, and only says that there is more.
const news = document.getElementById("news");
async function look() {
  const reply = await fetch("/finished").catch(() => null);
  if (!reply) return;
  const more = reply.ok ? (await reply.json()) - Number(news.dataset.finished) : 0;
  if (more > 0) news.textContent = news.dataset.text.replace("#", more.toLocaleString(document.documentElement.lang));
  setTimeout(look, 2000);
}
if (news) setTimeout(look, 2000);
