// Upload selected or dropped files in chunks, so that the browser never holds a whole file.
//
// An upload slot is configured by its data attributes: `url`, the patterns of the paths that it
// accepts (`data-accepted-pattern`) and ignores (`data-ignored-pattern`),
// and the chunk size in bytes (`data-chunk-bytes`).
(() => {
  const INTERRUPTED_MESSAGE =
    "The upload was interrupted. Check the connection, and choose the files again.";
  let activeUploadCount = 0;

  function formatSize(byteCount) {
    if (byteCount < 1e9) return `${(byteCount / 1e6).toFixed(0)} MB`;
    return `${(byteCount / 1e9).toFixed(1)} GB`;
  }

  // `files` are [path, File] pairs. Files of types that the slot does not accept are skipped.
  async function uploadFiles(slot, files) {
    if (slot.classList.contains("uploading")) return;
    const acceptedPattern = new RegExp(slot.dataset.acceptedPattern, "i");
    const ignoredPattern = new RegExp(slot.dataset.ignoredPattern, "i");
    const isAccepted = ([path]) => acceptedPattern.test(path) && !ignoredPattern.test(path);
    const status = slot.querySelector(".upload-status");
    slot.classList.remove("upload-failed");
    slot.classList.add("uploading");
    activeUploadCount += 1;
    try {
      await sendChunks(slot, files.filter(isAccepted), status);
      status.textContent = "";
    } catch (error) {
      slot.classList.add("upload-failed");
      // `fetch` throws a TypeError on a network failure.
      status.textContent = error instanceof TypeError ? INTERRUPTED_MESSAGE : error.message;
    }
    activeUploadCount -= 1;
    slot.classList.remove("uploading");
    if (slot.isConnected) dash_clientside.set_props("uploaded", { data: Date.now() });
  }

  async function sendChunks(slot, files, status) {
    if (!files.length) throw new Error("None of these files is of a type that can be read here.");
    const chunkBytes = Number(slot.dataset.chunkBytes);
    const progressBar = slot.querySelector("progress");
    const totalBytes = files.reduce((sum, [, file]) => sum + file.size, 0);
    let sentBytes = 0;
    for (const [name, file] of files) {
      // An empty file is sent as one empty chunk.
      for (let offset = 0; offset === 0 || offset < file.size; offset += chunkBytes) {
        progressBar.value = sentBytes / (totalBytes || 1);
        status.textContent = `Uploading: ${formatSize(sentBytes)} of ${formatSize(totalBytes)}`;
        const body = file.slice(offset, offset + chunkBytes);
        const parameters = { name, offset, size: file.size, left: totalBytes - sentBytes };
        const url = `${slot.dataset.url}?${new URLSearchParams(parameters)}`;
        const response = await fetch(url, { method: "PUT", body });
        if (response.status === 400) throw new Error(await response.text());
        if (!response.ok) throw new Error(INTERRUPTED_MESSAGE);
        sentBytes += body.size;
      }
    }
  }

  // Return the [path, File] pairs of a dropped file, or of all files below a dropped directory.
  async function listFiles(entry) {
    if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
    const reader = entry.createReader();
    const files = [];
    // `readEntries` returns a directory's entries in batches, and then an empty batch.
    for (;;) {
      const children = await new Promise(reader.readEntries.bind(reader));
      if (!children.length) return files;
      for (const child of children) files.push(...(await listFiles(child)));
    }
  }

  function handleChooseClick({ target }) {
    const button = target.closest(".slot .choose");
    if (!button) return;
    const input = Object.assign(document.createElement("input"), {
      type: "file",
      multiple: true,
      webkitdirectory: button.value === "folder",
    });
    input.onchange = () => {
      const files = [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);
      uploadFiles(button.closest(".slot"), files);
    };
    input.click();
  }

  // Remove empties the slot, so an error about its earlier files no longer applies.
  function handleRemoveClick({ target }) {
    const slot = target.closest(".slot-files button")?.closest(".slot.upload-failed");
    if (!slot) return;
    slot.classList.remove("upload-failed");
    slot.querySelector(".upload-status").textContent = "";
  }

  // The browser would otherwise navigate to a file that is dropped beside a slot.
  function preventFileNavigation(event) {
    if (document.querySelector(".slot")) event.preventDefault();
  }

  async function handleDrop(event) {
    preventFileNavigation(event);
    const slot = event.target.closest(".slot");
    if (!slot) return;
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const fileLists = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      const file = item.getAsFile();
      return entry ? listFiles(entry) : [[file.name, file]];
    });
    uploadFiles(slot, (await Promise.all(fileLists)).flat());
  }

  addEventListener("click", handleChooseClick);
  addEventListener("click", handleRemoveClick);
  addEventListener("dragover", preventFileNavigation);
  addEventListener("drop", handleDrop);
  addEventListener("beforeunload", (event) => activeUploadCount && event.preventDefault());
})();
