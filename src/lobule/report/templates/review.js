const cards = [...document.querySelectorAll(".card")];
const storageKey = (card) => `lobule-review-${card.id}`;
let current = 0;

function count() {
  const having = (decision) => cards.filter((card) => card.dataset.decision === decision).length;
  document.querySelector("#bar output").textContent =
    `${having("accept")} accepted, ${having("reject")} rejected, ${having("")} to go`;
}

function go(position) {
  current = Math.max(0, Math.min(position, cards.length - 1));
  cards[current]?.focus({ preventScroll: true });
  cards[current]?.scrollIntoView({ block: "center" });
}

function decide(decision) {
  cards[current].dataset.decision = decision;
  localStorage.setItem(storageKey(cards[current]), decision);
  count();
  if (decision) go(current + 1);
}

/** As in lobule's own tables, an apostrophe keeps a spreadsheet from running text as a formula. */
const cell = (text) => `"${text.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;

document.getElementById("save").onclick = () => {
  const rows = cards.map((card) => [...JSON.parse(card.dataset.keys), card.dataset.decision].map(cell));
  const text = ["patient,exam,lesion,reader,decision", ...rows, ""].join("\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "review.csv" }).click();
};

const actions = {
  a: () => decide("accept"),
  r: () => decide("reject"),
  u: () => {
    if (!cards[current].dataset.decision) go(current - 1);
    decide("");
  },
  arrowdown: () => go(current + 1),
  arrowup: () => go(current - 1),
  enter: () => cards[current].querySelector("a").click(),
};
document.addEventListener("keydown", (event) => {
  const action = actions[event.key.toLowerCase()];
  const pressesControl = event.key === "Enter" && event.target.matches("a, button, summary");
  if (!action || !cards.length || pressesControl || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

cards.forEach((card, position) => {
  card.dataset.decision = localStorage.getItem(storageKey(card)) ?? "";
  card.onclick = ({ target }) => {
    current = position;
    if (target.matches("button")) decide(target.value);
  };
});
count();
const firstOpen = cards.findIndex((card) => !card.dataset.decision);
if (firstOpen > 0) go(firstOpen); else cards[0]?.focus({ preventScroll: true });
