// What build.rs serves in place of editor/editor.js where npm is missing.

export function createEditor({ text, onEdit, onRun }) {
  const node = Object.assign(document.createElement("textarea"), { ariaLabel: "SQL", spellcheck: false, value: text });
  node.oninput = onEdit;
  node.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onRun(event.shiftKey);
  };
  return {
    node,
    text: () => node.value,
    selection: () => [node.selectionStart, node.selectionEnd],
    select: (from, to) => node.setSelectionRange(from, to),
    append(more) {
      node.value += more;
      onEdit();
    },
    focus: () => node.focus(),
    markStatement() {},
    markError() {},
  };
}
