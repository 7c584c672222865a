// Wrap `fetch` to report a lost connection, and to resend edits once the server is back.
// Dash only logs a failed request, which would leave stale results visible and lose typed text.
(() => {
  const RETRY_DELAY_MS = 2000;
  // The statuses that a reverse proxy returns while the server is down.
  const GATEWAY_ERRORS = [502, 503, 504];
  const nativeFetch = window.fetch;

  function showOfflineNotice(isOffline) {
    const notice = document.getElementById("offline");
    if (notice) notice.hidden = !isOffline;
  }

  async function sendRequest(request) {
    try {
      const response = await nativeFetch(...request);
      showOfflineNotice(GATEWAY_ERRORS.includes(response.status) || unsentCount > 0);
      // The session or link has expired. A reload redirects to the sign-in page, and then back.
      if (response.status === 401) await new Promise(() => location.reload());
      return response;
    } catch (error) {
      if (error.name !== "AbortError") showOfflineNotice(true);
      throw error;
    }
  }

  // Only value changes are retried, as they are idempotent. A click could start a job twice.
  function isValueChange([url, options]) {
    if (!String(url).includes("_dash-update-component")) return false;
    const { changedPropIds } = JSON.parse(options.body);
    const isValue = (id) => id.endsWith(".value") || id === "changed-controls.data";
    return changedPropIds.length > 0 && changedPropIds.every(isValue);
  }

  async function trySendRequest(request) {
    const response = await sendRequest(request).catch(() => null);
    return GATEWAY_ERRORS.includes(response?.status) ? null : response;
  }

  // Unsent values are sent in the order in which they were entered, so the last one wins.
  let unsentCount = 0;
  let queueTail = Promise.resolve();
  function enqueueRequest(request) {
    unsentCount += 1;
    queueTail = queueTail.then(async () => {
      let response;
      while (!(response = await trySendRequest(request))) {
        await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
      }
      unsentCount -= 1;
      showOfflineNotice(unsentCount > 0);
      return response;
    });
    return queueTail;
  }

  window.fetch = async (...request) => {
    if (!isValueChange(request)) return sendRequest(request);
    return (unsentCount ? null : await trySendRequest(request)) ?? enqueueRequest(request);
  };
  addEventListener("beforeunload", (event) => unsentCount && event.preventDefault());
})();
