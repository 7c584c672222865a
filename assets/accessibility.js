// Dash's dropdown, slider and upload components accept no label and have ARIA roles that confuse
// screen readers. This script patches their attributes whenever they are rendered.
(() => {
  const getLabel = (element) => element?.closest(".control")?.getAttribute("aria-label") ?? "";
  const patchAll = (selector, patch) => document.querySelectorAll(selector).forEach(patch);

  function patchAttributes() {
    // Make the button itself focusable, instead of the hidden input that style.css removes.
    patchAll('.dash-dropdown[tabindex="-1"]', (button) => {
      const label = button.closest(".control").querySelector(".control-label");
      button.tabIndex = 0;
      // A combobox is named by its label, and its text is announced as its value.
      button.setAttribute("role", "combobox");
      button.setAttribute("aria-labelledby", label.id);
    });
    patchAll('[role="slider"]', (thumb) => thumb.setAttribute("aria-label", getLabel(thumb)));
    patchAll(".gene-list input", (input) => input.setAttribute("aria-label", "Gene list file"));
    patchAll(".dash-dropdown-content, .dash-dropdown-options", (list) => {
      const button = document.querySelector('.dash-dropdown[aria-expanded="true"]');
      list.setAttribute("aria-label", getLabel(button));
    });
    // The options contain native checkboxes, which already announce their state.
    patchAll('.dash-dropdown-options[role="listbox"]', (list) => {
      list.setAttribute("role", "group");
    });
    patchAll(".dash-dropdown-option[aria-selected]", (option) => {
      option.removeAttribute("role");
      option.removeAttribute("aria-selected");
    });
  }

  const observerOptions = { childList: true, subtree: true, attributeFilter: ["aria-selected"] };
  new MutationObserver(patchAttributes).observe(document.body, observerOptions);
})();
