// A control for each flag of `firn load`, made from the server's list of them.

import { element } from "./view.js";

function control({ name, help, placeholder, choices, repeats }) {
  const option = (choice) => element("option", { value: choice }, choice || "guess");
  const field = !placeholder
    ? element("input", { type: "checkbox" })
    : choices.length
      ? element("select", ["", ...choices].map(option))
      : element(repeats ? "textarea" : "input", {
          rows: repeats && 2,
          spellcheck: "false",
          placeholder: repeats ? `${placeholder}, one on each line` : placeholder,
        });
  const values = () => (repeats ? field.value.split("\n") : [field.value]).filter(Boolean);
  return {
    name,
    field,
    node: element("label", element("code", `--${name}`), field, element("small", help)),
    flags: () => (placeholder ? values().map((value) => `--${name}=${value}`) : field.checked ? [`--${name}`] : []),
  };
}

export function flagForm(described) {
  const force = { name: "force", help: "Load a file again that was loaded before", group: described.at(-1).group };
  const controls = [...described, force].map((flag) => ({ ...control(flag), group: flag.group }));
  const fieldset = (group) =>
    element(
      "fieldset",
      element("legend", group),
      controls.filter((own) => own.group === group).map((own) => own.node),
    );
  const form = element(
    "form",
    { onsubmit: (event) => event.preventDefault() },
    [...new Set(controls.map((own) => own.group))].map(fieldset),
  );
  const node = element("details.flags", element("summary", "Options"), form);
  return {
    node,
    read() {
      const flags = controls.flatMap((own) => own.flags());
      return { flags: flags.filter((flag) => flag !== "--force"), force: flags.includes("--force") };
    },
    /** Opens the form at the flags that a message names. */
    pointAt(message) {
      const named = new Set(message.match(/--[a-z-]+/g));
      for (const own of controls) own.node.classList.toggle("named", named.has(`--${own.name}`));
      node.open ||= form.querySelector(".named") !== null;
    },
    reset: () => form.reset(),
  };
}
