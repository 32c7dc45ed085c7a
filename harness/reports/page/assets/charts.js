const figures = JSON.parse(byId("chart-data").textContent);

async function draw(node, name) {
  await Plotly.newPlot(node, { ...figures[name], config: { displayModeBar: false, responsive: true } });
  // Nothing is redrawn for print, so a chart must scale to the paper.
  const makeScalable = () => {
    for (const layer of node.querySelectorAll(".main-svg")) {
      layer.setAttribute("viewBox", `0 0 ${layer.getAttribute("width")} ${layer.getAttribute("height")}`);
    }
  };
  node.on("plotly_afterplot", makeScalable);
  makeScalable();
}

for (const node of document.querySelectorAll("[data-chart]")) draw(node, node.dataset.chart);
for (const select of document.querySelectorAll("[data-chooses]")) {
  select.oninput = () => draw(byId(select.dataset.chooses), select.value);
}
