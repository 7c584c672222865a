// Pointer and keyboard interaction in figures and tables: click actions, panning and zooming.
//
// Figures describe themselves through Plotly's `meta` attribute:
//   trace.meta.rows, .columns  the click actions of a heatmap's rows or columns
//   trace.meta.click_action    the click action of the trace's legend entry
//   layout.meta.viewport       the viewport {left, top, right, bottom} that the server rendered;
//                              `is_full_slide` is true if that is the entire slide
// A click action is a query string of changes to the selection.
(() => {
  const PAN_FRACTION = 0.2;
  const ZOOM_FACTOR = 1.5;
  const PAN_DIRECTIONS = {
    ArrowLeft: [-1, 0],
    ArrowRight: [1, 0],
    ArrowUp: [0, -1],
    ArrowDown: [0, 1],
  };
  const ZOOM_FACTORS = { "+": 1 / ZOOM_FACTOR, "=": 1 / ZOOM_FACTOR, "-": ZOOM_FACTOR };
  // Axes that exceed the rendered viewport by more than this ratio need a new figure.
  const MAX_SPAN_RATIO = 1.05;

  // Click actions

  // Report a click to callbacks/click_navigation.py.
  function sendClickAction(element, changes, isLegend = false) {
    if (!changes) return;
    const panel = element.closest(".panel").id.replace("panel-", "");
    const data = { panel, changes, legend: isLegend, timestamp: Date.now() };
    dash_clientside.set_props("click-event", { data });
  }

  function getClickAction({ points: [point] }) {
    const { rows, columns } = point.data.meta ?? {};
    const action =
      rows?.[point.pointNumber[0]] ?? columns?.[point.pointNumber[1]] ?? point.customdata;
    return typeof action === "string" && action.includes("=") ? action : null;
  }

  function handleRowActivation({ target }) {
    const row = target.closest(".ag-row.clickable");
    // A row's id is its click action, which the grid has escaped for HTML.
    if (row) sendClickAction(row, row.getAttribute("row-id").replaceAll("&amp;", "&"));
  }

  // Viewport

  // The server renders each viewport, so a figure can arrive after the user has moved on.
  let latestMove = null;

  function getLatestRanges() {
    return latestMove?.url === location.href ? latestMove.ranges : null;
  }

  function toAxisRanges({ left, top, right, bottom }) {
    return { "xaxis.range": [left, right], "yaxis.range": [bottom, top] };
  }

  // Replace the history entry, so that links keep the viewport and Back does not replay every pan.
  function writeViewportToUrl(plot, { isUserMove }) {
    const { xaxis, yaxis } = plot.layout;
    const [left, right] = xaxis.range;
    const [bottom, top] = yaxis.range;
    const decimalCount = Math.min(12, Math.max(0, 4 - Math.floor(Math.log10(right - left))));
    const edges = [left, top, right, bottom].map((edge) => edge.toFixed(decimalCount));
    const url = new URL(location);
    if (xaxis.autorange) url.searchParams.delete("window");
    else url.searchParams.set("window", edges);
    if (isUserMove) url.searchParams.delete("view"); // it is no longer the saved view
    const ranges = toAxisRanges({ left, top, right, bottom });
    latestMove = xaxis.autorange ? null : { url: url.href, ranges };
    if (url.href === location.href) return;
    history.replaceState(null, "", url);
    dispatchEvent(new PopStateEvent("popstate"));
  }

  // Plotly widens a viewport from a screen with another aspect ratio to fill this screen.
  function exceedsRenderedViewport({ layout: { meta, xaxis, yaxis } }) {
    if (!meta?.viewport || meta.viewport.is_full_slide) return false;
    const { left, top, right, bottom } = meta.viewport;
    const getSpan = ({ range }) => Math.abs(range[1] - range[0]);
    return (
      getSpan(xaxis) > MAX_SPAN_RATIO * (right - left) ||
      getSpan(yaxis) > MAX_SPAN_RATIO * (bottom - top)
    );
  }

  function isBehindLatestMove({ left, top, right, bottom }) {
    if (!getLatestRanges()) return false;
    const edges = new URL(location).searchParams.get("window").split(",").map(Number);
    return [left, top, right, bottom].some((edge, index) => edge !== edges[index]);
  }

  // Arrow keys pan, + and - zoom, and 0 shows the whole slide.
  function handleViewportKey(event) {
    const plot = event.target.matches(".figure") && event.target.querySelector(".js-plotly-plot");
    if (!plot?.layout?.meta?.viewport || event.ctrlKey || event.metaKey || event.altKey) return;
    const [xSteps, ySteps] = PAN_DIRECTIONS[event.key] ?? [0, 0];
    const factor = ZOOM_FACTORS[event.key] ?? 1;
    const moveRange = ([start, end], steps) => {
      const centre = (start + end) / 2 + steps * PAN_FRACTION * Math.abs(end - start);
      const halfSpan = ((end - start) * factor) / 2;
      return [centre - halfSpan, centre + halfSpan];
    };
    if (event.key === "0") {
      Plotly.relayout(plot, { "xaxis.autorange": true });
    } else if (xSteps || ySteps || factor !== 1) {
      const { xaxis, yaxis } = plot.layout;
      const [xRange, yRange] = Object.values(getLatestRanges() ?? [xaxis.range, yaxis.range]);
      Plotly.relayout(plot, {
        "xaxis.range": moveRange(xRange, xSteps),
        "yaxis.range": moveRange(yRange, ySteps),
      });
    } else {
      return;
    }
    event.preventDefault();
  }

  // Rendering

  // Dash renders a figure a second time whenever its height changes, unless its width is set too.
  // So each figure keeps the width that it was rendered at, and this observer updates it.
  const getRenderedWidth = (plot) => Number(plot.querySelector(".main-svg").getAttribute("width"));
  const widthObserver = new ResizeObserver((entries) => {
    for (const { target: plot } of entries) {
      if (!plot.isConnected) {
        widthObserver.unobserve(plot);
      } else if (plot.clientWidth && Math.abs(plot.clientWidth - getRenderedWidth(plot)) > 1) {
        // To keep the aspect ratio, Plotly only ever widens axes, so reset them to the viewport.
        const viewport = plot.layout.meta?.viewport;
        Plotly.relayout(plot, { width: plot.clientWidth, ...(viewport && toAxisRanges(viewport)) });
      }
    }
  });

  // Each figure from the server has a new `meta` object, which therefore identifies it.
  const renderedFigures = new WeakSet();

  function handleRender(plot) {
    plot.layout.width = getRenderedWidth(plot);
    const { meta } = plot.layout;
    if (!meta?.viewport) return;
    const isStale = !renderedFigures.has(meta) && isBehindLatestMove(meta.viewport);
    renderedFigures.add(meta);
    if (isStale) Plotly.relayout(plot, structuredClone(getLatestRanges()));
    else if (exceedsRenderedViewport(plot)) writeViewportToUrl(plot, { isUserMove: false });
  }

  // Listen to Plotly directly: Dash drops an event that equals the previous one, such as a second
  // click on a legend entry.
  const initialisedPlots = new WeakSet();

  function attachListeners(plot) {
    if (!plot.on || initialisedPlots.has(plot)) return;
    initialisedPlots.add(plot);
    plot.on("plotly_click", (event) => sendClickAction(plot, getClickAction(event)));
    plot.on("plotly_legendclick", (event) => {
      sendClickAction(plot, plot.data[event.curveNumber].meta?.click_action, true);
    });
    plot.on("plotly_hover", (event) => {
      plot.classList.toggle("clickable", Boolean(getClickAction(event)));
    });
    plot.on("plotly_unhover", () => plot.classList.remove("clickable"));
    plot.on("plotly_relayout", (update) => {
      const hasMoved = Object.keys(update).some((key) => key.includes("range"));
      if (hasMoved && !update.width && plot.layout.meta?.viewport) {
        writeViewportToUrl(plot, { isUserMove: true });
      }
    });
    plot.on("plotly_afterplot", () => handleRender(plot));
    handleRender(plot);
    widthObserver.observe(plot);
  }

  const plots = document.getElementsByClassName("js-plotly-plot"); // a live collection
  const plotObserver = new MutationObserver(() => Array.from(plots).forEach(attachListeners));
  plotObserver.observe(document.body, { childList: true, subtree: true });
  addEventListener("click", handleRowActivation);
  addEventListener("keydown", (event) => {
    if (event.key === "Enter") handleRowActivation(event);
    else handleViewportKey(event);
  });
})();
