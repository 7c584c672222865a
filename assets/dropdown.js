// Send every character that is typed on a dropdown to its search box.
//
// Dash takes a character from the closed dropdown on keyup, and focuses the search box a frame
// later. A key that goes down before that frame and up after it would reach neither.
(() => {
  const isCharacter = ({ key, ctrlKey, altKey, metaKey }) =>
    key?.length === 1 && !metaKey && (!ctrlKey || altKey); // AltGr is Ctrl+Alt on Windows
  const dispatchKey = (element, type, key) =>
    element.dispatchEvent(new KeyboardEvent(type, { key, bubbles: true }));

  function handleKeyDown(event) {
    const { target, key } = event;
    if (!isCharacter(event) || key === " ") return; // the space bar opens and selects
    if (target.matches(".dash-dropdown")) {
      event.preventDefault();
      dispatchKey(target, "keyup", key);
      const wrapper = target.closest(".dash-dropdown-wrapper");
      queueMicrotask(() => wrapper.querySelector(".dash-dropdown-search")?.focus());
    } else if (target.closest(".dash-dropdown-option")) {
      // Home focuses the search box, which then receives the character.
      dispatchKey(target, "keydown", "Home");
    }
  }

  function handleKeyUp(event) {
    const isHandled = event.isTrusted && event.key?.length === 1;
    if (isHandled && event.target.matches(".dash-dropdown")) event.stopPropagation();
  }

  addEventListener("keydown", handleKeyDown, { capture: true });
  addEventListener("keyup", handleKeyUp, { capture: true });
})();
