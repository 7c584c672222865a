// Plots each panel's figure and wires up its CSV button, from the JSON that document.py embeds.
(() => {
  // In CSS pixels. The width equals --column in report.css.
  const COLUMN_WIDTH = 920;
  const PAGE_HEIGHT = 1150;

  for (const panel of document.querySelectorAll(".panel")) {
    const { csv, file, figure, config, width } = JSON.parse(panel.querySelector("script").textContent);
    panel.querySelector("button").onclick = () => {
      // Without the byte order mark, Excel assumes a legacy code page.
      const href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
      Object.assign(document.createElement("a"), { href, download: file }).click();
    };
    if (!figure) continue;
    const plot = panel.querySelector(".plot");
    const layout = { ...figure.layout, width: Math.max(COLUMN_WIDTH, width) };
    const printScale = Math.min(COLUMN_WIDTH / layout.width, PAGE_HEIGHT / layout.height);
    plot.style.setProperty("--print-scale", printScale);
    // The mouse wheel scrolls the document rather than zooming the figure.
    Plotly.newPlot(plot, figure.data, layout, { ...config, scrollZoom: false });
  }
})();
