// Sorts a table by the column whose heading was pressed: figures largest first, and text in its natural order.

function sortBy(heading) {
  const table = heading.closest("table"), [body] = table.tBodies, collator = new Intl.Collator("en", { numeric: true });
  const ascending = heading.hasAttribute("aria-sort") ? heading.getAttribute("aria-sort") === "descending" : heading.matches(".text");
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent };
  });
  keyed.sort((a, b) => (typeof a.key === "number" ? a.key - b.key : collator.compare(a.key, b.key)) * (ascending ? 1 : -1));
  for (const { row } of keyed) body.append(row);
  for (const other of all("th", table)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
}

function markRows(line) {
  const rows = all("#lines [data-row]");
  for (const row of rows) row.classList.toggle("picked", Number(row.dataset.row) === line);
  return rows.find((row) => row.matches(".picked"));
}
