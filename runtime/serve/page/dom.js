// The only way that the page makes elements. Strings become text nodes, so they can never be markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

// Leaves the leading children that have not changed, so that a selection in them survives.
export function updateChildren(parent, children) {
  let kept = 0;
  while (kept < children.length && parent.childNodes[kept]?.isEqualNode(children[kept])) kept++;
  while (parent.childNodes.length > kept) parent.lastChild.remove();
  for (const child of children.slice(kept)) parent.append(child);
}
