const figures = JSON.parse(byId("chart-data").textContent);

function draw(node, name) {
  Plotly.newPlot(node, { ...figures[name], config: { displayModeBar: false, responsive: true } });
}

for (const node of document.querySelectorAll("[data-chart]")) draw(node, node.dataset.chart);
byId("scorer")?.addEventListener("input", (event) => draw(byId("score-chart"), event.target.value));
