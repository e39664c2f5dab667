"use strict";

// The buttons are listed, since plotly's own set has one that uploads the chart.
const CONFIG = { responsive: true, displaylogo: false, typesetMath: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]] };

async function drawCharts() {
  for (const figure of document.querySelectorAll("figure")) {
    const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
    const plot = figure.querySelector(".plot");
    await Plotly.newPlot(plot, data, layout, CONFIG);
    figure.querySelector("button").onclick = () => saveAsSvg(plot, figure.querySelector("span").textContent);
    await new Promise((resolve) => setTimeout(resolve)); // so that the first charts show while the rest are drawn
  }
}

// Saves the chart as it is zoomed and filtered now, with a legend of its own.
function saveAsSvg(plot, title) {
  const names = plot.data.filter((trace) => trace.showlegend !== false && trace.visible !== false).map(({ name }) => name);
  const legendWidth = names.length > 1 ? 60 + 7 * Math.max(...names.map((name) => name.length)) : 0;
  const layout = { ...plot.layout, showlegend: names.length > 1, legend: { tracegroupgap: 0 } };
  const filename = title.toLowerCase().replace(/\W+/g, "_");
  const figure = { data: plot.data, layout, config: CONFIG };
  return Plotly.downloadImage(figure, { format: "svg", width: 560 + legendWidth, height: 360, filename });
}

// A group has a box in the table, and those with a colour have another in the legend.
function showChosen(article, changed) {
  const boxes = [...article.querySelectorAll("[data-rank]")];
  for (const box of boxes) {
    if (box.dataset.rank === changed.dataset.rank || ("grey" in box.dataset && "allGrey" in changed.dataset)) {
      box.checked = changed.checked;
    }
  }
  const hidden = new Set(boxes.filter((box) => !box.checked).map((box) => +box.dataset.rank));
  const eachRun = Boolean(article.querySelector("[data-each-run]:checked"));
  for (const plot of article.querySelectorAll(".js-plotly-plot")) {
    Plotly.restyle(plot, { visible: plot.data.map((trace) => !hidden.has(trace.rank) && (eachRun || !trace.isOneRun)) });
  }
}

// Numbers come before text in both directions, so that a missing score is never on top.
function sortBy(heading) {
  const table = heading.closest("table");
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : !heading.matches(".number");
  const sign = ascending ? 1 : -1;
  const valueOf = (row) => row.cells[heading.cellIndex].dataset.value ?? row.cells[heading.cellIndex].textContent;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    if (isNaN(a) !== isNaN(b)) return isNaN(a) ? 1 : -1;
    return sign * (isNaN(a) ? a.localeCompare(b, undefined, { numeric: true }) : a - b);
  });
  table.tBodies[0].append(...rows);
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  heading.ariaSort = ascending ? "ascending" : "descending";
}

for (const button of document.querySelectorAll("th button")) button.onclick = () => sortBy(button.parentElement);
const drawn = drawCharts();
for (const article of document.querySelectorAll("article")) {
  article.onchange = (event) => drawn.then(() => showChosen(article, event.target));
}
