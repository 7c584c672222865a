// The clientside callbacks, which Python registers as ClientsideFunction("nicheboard", name).
// dashboard/components/app_layout.py describes the stores that they read and write.
(() => {
  // Text with a comparison operator and a value, such as "age > 50".
  const CONDITION_PATTERN = /[=<>≤≥≠]\s*\S/;
  // The path of the page on which a control was last changed.
  let changedPathname = null;

  // Scroll to the target of a click action, or to the top if its page is not yet rendered.
  function scrollToPanel(target) {
    if (!target?.panel) return;
    const card = document.getElementById(`panel-${target.panel}`);
    if (card) card.scrollIntoView({ behavior: "smooth", block: "nearest" });
    else window.scrollTo(0, 0);
  }

  // The title distinguishes pages in the browser's history and tabs.
  function setTitle(pageState) {
    document.title = [pageState?.title, "Nicheboard"].filter(Boolean).join(" · ");
  }

  // Send the values of all controls to callbacks/selection.py.
  function sendControls(_, pageState) {
    if (!pageState) return;
    const [controls] = dash_clientside.callback_context.inputs_list;
    const values = Object.fromEntries(controls.map(({ id, value }) => [id.field, value ?? null]));
    changedPathname = location.pathname;
    const data = { page_state: pageState, values, timestamp: Date.now() };
    dash_clientside.set_props("changed-controls", { data });
  }

  // Write the new query string to the URL, unless the user has left the page in the meantime.
  function applyQuery(search) {
    if (location.pathname === changedPathname) dash_clientside.set_props("url", { search });
  }

  function clearInvalidValueNotice() {
    dash_clientside.set_props("refused-value", { children: null });
  }

  // Return the table request, aria-pressed and hidden. A table is fetched only while it is open.
  function toggleTable(clickCount, pageState, editTime) {
    const isOpen = clickCount % 2 === 1;
    const tableRequest = isOpen ? { ...pageState, editTime } : dash_clientside.no_update;
    return [tableRequest, String(isOpen), !isOpen];
  }

  // Update the progress on the job cards, and request new cards if a job's status has changed.
  function updateJobCards(report) {
    const { set_props } = dash_clientside;
    const jobArea = document.getElementById("jobs");
    if (!report || !jobArea) return;
    const { signature, retired } = report;
    if (retired || jobArea.signature !== signature) {
      set_props("jobs-changed", { data: { signature, retired } });
    }
    jobArea.signature = signature;
    for (const [jobId, { text, progress, steps, losses }] of Object.entries(report.jobs)) {
      if (!document.getElementById(`status-${jobId}`)) continue;
      set_props(`status-${jobId}`, { children: text });
      set_props(`bar-${jobId}`, { value: String(progress) });
      const plot = document.querySelector(`#loss-${jobId} .js-plotly-plot`);
      if (plot?.data) Plotly.restyle(plot, { x: [steps], y: [losses] });
    }
  }

  // Offer the condition that the user is typing as an option, and drop earlier unselected ones.
  function addFreeTextOption(searchText, options, selectedValues) {
    const retainedOptions = options.filter(
      (option) => !option.isFreeText || selectedValues.includes(option.value),
    );
    const text = searchText?.trim() ?? "";
    const isListed = retainedOptions.some((option) => option.value === text);
    if (CONDITION_PATTERN.test(text) && !isListed) {
      return [{ value: text, label: text, isFreeText: true }, ...retainedOptions];
    }
    return retainedOptions.length < options.length ? retainedOptions : dash_clientside.no_update;
  }

  window.dash_clientside = {
    ...window.dash_clientside,
    nicheboard: {
      addFreeTextOption,
      applyQuery,
      clearInvalidValueNotice,
      scrollToPanel,
      sendControls,
      setTitle,
      toggleTable,
      updateJobCards,
    },
  };
})();
