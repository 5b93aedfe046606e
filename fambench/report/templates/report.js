function sortBy(heading) {
  const table = heading.closest("table");
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (a.dataset.sort && b.dataset.sort) return sign * (a.dataset.sort - b.dataset.sort);
    // Cells without a figure stay last, whichever way the column is sorted.
    if (a.dataset.sort || b.dataset.sort) return a.dataset.sort ? -1 : 1;
    return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  });
  table.tBodies[0].append(...rows);
  table.classList.add("sorted");
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

// Paper has no folds.
addEventListener("beforeprint", () => {
  for (const fold of document.querySelectorAll("section > details")) fold.open = true;
});
