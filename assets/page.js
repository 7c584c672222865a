// Page-wide behaviour: duplicate messages, popups, Copy buttons and the skip link.
(() => {
  const OPEN_POPUPS = ":is(.help, .popup)[open]";
  const COPIED_LABEL_MS = 2000;

  // If several panels show the same message, such as a missing clinical table, show it once.
  function hideDuplicateMessages() {
    const seenMessages = new Set();
    for (const body of document.getElementsByClassName("panel-body")) {
      const message = body.querySelector(":scope > .message")?.textContent;
      body.parentElement.hidden = Boolean(message) && seenMessages.has(message);
      seenMessages.add(message);
    }
  }

  async function copyField(button) {
    const input = button.parentElement.querySelector("input");
    input.select();
    // The Clipboard API is unavailable over plain HTTP, where the deprecated command still works.
    await (navigator.clipboard?.writeText(input.value) ?? document.execCommand("copy"));
    button.lastChild.textContent = "Copied";
    setTimeout(() => (button.lastChild.textContent = "Copy"), COPIED_LABEL_MS);
  }

  function closePopups(exceptPopup) {
    for (const popup of document.querySelectorAll(OPEN_POPUPS)) popup.open = popup === exceptPopup;
  }

  function handleClick({ target }) {
    if (target.isConnected) closePopups(target.closest(OPEN_POPUPS));
    const copyButton = target.closest(".copy");
    if (copyButton) copyField(copyButton);
    if (target.matches(".skip")) document.getElementById("main").focus();
    else if (target.closest(".arrow-link")) scrollTo(0, 0);
  }

  const observerOptions = { childList: true, subtree: true, characterData: true };
  new MutationObserver(hideDuplicateMessages).observe(document.body, observerOptions);
  addEventListener("click", handleClick);
  addEventListener("keydown", ({ key }) => key === "Escape" && closePopups());
})();
