"use strict";
// The page is readable without this script. It inserts names only as text, never as HTML.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// In a sandboxed frame, following a link to the page itself may be refused.
for (const link of all("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    all(`[data-part="${link.hash.slice(1)}"]`).find((part) => part.offsetParent)?.scrollIntoView();
  };
}

function show(view) {
  for (const part of all("[data-view]")) part.hidden = part.dataset.view !== view;
  for (const row of all("[data-show]")) row.closest("tr").classList.toggle("current", row.dataset.show === view);
  for (const link of all("nav a")) {
    link.hidden = !all(`[data-part="${link.hash.slice(1)}"]`).some((part) => !part.closest("[hidden]"));
  }
}
for (const button of all("[data-show]")) button.onclick = () => show(button.dataset.show);
show("0");

function cellAt(matrix, event) {
  const names = (matrix.names ??= JSON.parse(matrix.dataset.names));
  const box = matrix.getBoundingClientRect();
  const name = (share) => names[Math.min(names.length - 1, Math.max(0, Math.floor(share * names.length)))];
  return `${name((event.clientY - box.top) / box.height)}\npredicted as ${name((event.clientX - box.left) / box.width)}`;
}

const tip = document.getElementById("tip");
document.onpointermove = (event) => {
  const source = event.target.closest?.("[data-tip], [data-names]");
  tip.hidden = !source;
  if (!source) return;
  tip.textContent = source.dataset.tip ?? cellAt(source, event);
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
};

for (const button of all("#trials th button")) {
  button.onclick = () => {
    const heading = button.parentNode, body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = [...body.rows].map((row) => {
      const cell = row.cells[heading.cellIndex];
      return [cell.dataset.value ?? cell.textContent, row];
    });
    keyed.sort(([a], [b]) => !a - !b || sign * (a - b || a.localeCompare(b)));
    body.replaceChildren(...keyed.map(([, row]) => row));
  };
}

const parallel = document.getElementById("parallel");
if (parallel) {
  const lines = new Map(all("polyline", parallel).map((line) => [line.dataset.trial, line]));
  const rows = all("#trials tbody tr"), ranges = new Map();
  const filter = () => {
    for (const row of rows) {
      const line = lines.get(row.dataset.trial);
      row.hidden = [...ranges].some(
        ([axis, [low, high]]) => !line || line.points[axis].y < low || line.points[axis].y > high,
      );
      line?.classList.toggle("out", row.hidden);
      if (line && !row.hidden) line.parentNode.append(line);
    }
    document.getElementById("shown").textContent = rows.filter((row) => !row.hidden).length.toLocaleString("en");
  };
  const height = (event) => new DOMPoint(0, event.clientY).matrixTransform(parallel.getScreenCTM().inverse()).y;
  all(".grip", parallel).forEach((grip, axis) => {
    grip.onpointerdown = (down) => {
      const brush = grip.nextElementSibling, start = height(down);
      const drag = (event) => {
        const [low, high] = [start, height(event)].sort((a, b) => a - b);
        brush.setAttribute("y", low);
        brush.setAttribute("height", high - low);
        if (high - low > 2) ranges.set(axis, [low, high]);
        else ranges.delete(axis);
      };
      grip.setPointerCapture(down.pointerId);
      grip.onpointermove = drag;
      grip.onpointerup = (up) => {
        grip.onpointermove = grip.onpointerup = null;
        drag(up);
        filter();
      };
    };
  });
  for (const row of rows) {
    row.onpointerenter = row.onpointerleave = (event) =>
      lines.get(row.dataset.trial)?.classList.toggle("lit", event.type === "pointerenter");
  }
}
