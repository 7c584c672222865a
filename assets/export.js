// Download a figure as SVG or PNG. The browser renders it, so the server needs no image library.
(() => {
  const PNG_SCALE = 3;
  // A PNG pHYs chunk that declares 300 dpi, which journals check.
  const PNG_DPI_CHUNK = Uint8Array.of(
    0, 0, 0, 9, 112, 72, 89, 115, 0, 0, 46, 35, 0, 0, 46, 35, 1, 120, 165, 63, 118,
  );
  // The length of the PNG signature and the IHDR chunk, after which that chunk is inserted.
  const PNG_HEADER_BYTES = 33;
  const OBJECT_URL_LIFETIME_MS = 60_000;

  // On screen, thousands of cells are rasterised for speed. Exports use markers, which are sharper.
  function toVectorFigure({ data, layout }) {
    const imageIndices = data.map((trace) => trace.meta?.image_index);
    const traces = data.map((trace, index) =>
      imageIndices[index] >= 0 ? { ...trace, mode: "markers" } : trace,
    );
    const images = layout.images?.filter((_, index) => !imageIndices.includes(index));
    return { data: traces, layout: { ...layout, images } };
  }

  async function renderImage(plot, format) {
    const data = await Plotly.toImage(toVectorFigure(plot), {
      format,
      scale: format === "png" ? PNG_SCALE : 1,
      width: plot.clientWidth,
      height: plot.clientHeight,
      imageDataOnly: true,
    });
    if (format === "svg") return new Blob([data], { type: "image/svg+xml" });
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    const parts = [bytes.slice(0, PNG_HEADER_BYTES), PNG_DPI_CHUNK, bytes.slice(PNG_HEADER_BYTES)];
    return new Blob(parts, { type: "image/png" });
  }

  // The value of a download button is the file name, whose extension is the format.
  async function handleClick({ target }) {
    const button = target.closest(".downloads button");
    const plot = button?.closest(".panel").querySelector(".js-plotly-plot");
    if (!plot) return;
    const fileName = button.value;
    const href = URL.createObjectURL(await renderImage(plot, fileName.split(".").pop()));
    Object.assign(document.createElement("a"), { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
  }

  addEventListener("click", handleClick);
})();
