const search = document.getElementById("search"), kind = document.getElementById("kind");

function filter() {
  const wanted = search.value.trim().toLowerCase();
  let shown = 0;
  for (const sample of document.querySelectorAll(".sample")) {
    const fits = !kind.value || sample.dataset.kind === kind.value;
    sample.hidden = !(fits && sample.textContent.toLowerCase().includes(wanted));
    if (!sample.hidden) shown += 1;
  }
  document.getElementById("shown").textContent = `${shown} shown`;
}

if (search) {
  search.addEventListener("input", filter);
  kind.addEventListener("change", filter);
  filter();
}
