// The boxes of a flame graph. A box's children are worked out when they are first drawn, because a whole
// inverted tree can be as large as the number of stacks times their depth.

/**
 * @typedef {object} FlameNode
 * @property {FlameNode | null} parent
 * @property {number} function -1 for the root.
 * @property {number} depth
 * @property {number} start
 * @property {number} value
 * @property {number} other The same for the other side of a comparison.
 * @property {boolean} hasFolded Known once it has children.
 * @property {number[]} members Until it has children: triples of a node of the tree, a value and the other value.
 * @property {FlameNode[] | null} children
 */

class FlameNodes {
  /**
   * @param {CallTree} tree
   * @param {CallTree | null} other Has the same nodes.
   * @param {boolean} inverted
   * @param {boolean[] | null} foldable By function.
   */
  constructor(tree, other, inverted, foldable) {
    this.tree = tree;
    this.other = other;
    this.inverted = inverted;
    this.foldable = foldable;
    this.root = FlameNodes.create(null, -1);
    this.root.value = tree.total[0];
    this.root.other = other?.total[0] ?? 0;
    this.root.members = [0, 0, 0];
  }

  /**
   * @param {FlameNode | null} parent
   * @param {number} index
   * @returns {FlameNode}
   */
  static create(parent, index) {
    const depth = parent ? parent.depth + 1 : 0;
    return {
      parent,
      function: index,
      depth,
      start: 0,
      value: 0,
      other: 0,
      hasFolded: false,
      members: [],
      children: null,
    };
  }

  /**
   * @param {CallTree} tree
   * @param {boolean} inverted
   * @param {boolean[] | null} foldable
   */
  isOf(tree, inverted, foldable) {
    const foldsAlike = foldable
      ? foldable.every((folds, index) => folds === this.foldable?.[index])
      : !this.foldable;
    return tree === this.tree && inverted === this.inverted && foldsAlike;
  }

  /** @param {number} node */
  isFolded(node) {
    const { tree, foldable } = this;
    if (!foldable || node <= 0 || tree.parent[node] === 0) return false;
    return (
      foldable[tree.function[node]] && isLibrary(tree.functions.category[tree.function[tree.parent[node]]])
    );
  }

  /**
   * @param {FlameNode} box
   * @param {(node: number) => FlameNode} childFor
   */
  findCallees(box, childFor) {
    const { tree, other } = this;
    for (let at = 0; at < box.members.length; at += 3) {
      const member = box.members[at];
      for (let node = member + 1; node < tree.after[member];) {
        if (this.isFolded(node)) {
          box.hasFolded = true;
          node++;
        } else {
          FlameNodes.add(childFor, node, tree.total[node], other?.total[node] ?? 0);
          node = tree.after[node];
        }
      }
    }
  }

  /**
   * @param {FlameNode} box
   * @param {(node: number) => FlameNode} childFor
   */
  findCallers(box, childFor) {
    const { tree, other } = this;
    if (!box.parent) {
      for (let node = 1; node < tree.count; node++)
        FlameNodes.add(childFor, node, tree.self[node], other?.self[node] ?? 0);
      return;
    }
    // In a deep recursion thousands of members move to one child at each level, so that one takes over the list.
    const { members } = box;
    /** @type {FlameNode | null} */
    let heir = null;
    let kept = 0;
    for (let at = 0; at < members.length; at += 3) {
      let node = tree.parent[members[at]];
      for (; this.isFolded(node); node = tree.parent[node]) box.hasFolded = true;
      if (node <= 0) continue;
      heir ??= childFor(node);
      if (tree.function[node] !== heir.function) {
        FlameNodes.add(childFor, node, members[at + 1], members[at + 2]);
        continue;
      }
      members[kept++] = node;
      heir.value += members[kept++] = members[at + 1];
      heir.other += members[kept++] = members[at + 2];
    }
    members.length = kept;
    if (heir) heir.members = members;
  }

  /**
   * @param {(node: number) => FlameNode} childFor
   * @param {number} node
   * @param {number} value
   * @param {number} other
   */
  static add(childFor, node, value, other) {
    if (!value && !other) return;
    const child = childFor(node);
    child.value += value;
    child.other += other;
    child.members.push(node, value, other);
  }

  /**
   * Widest first.
   * @param {FlameNode} box
   */
  childrenOf(box) {
    if (box.children) return box.children;
    /** @type {Map<number, FlameNode>} */
    const found = new Map();
    /** @param {number} node */
    const childFor = (node) => {
      const index = this.tree.function[node];
      let child = found.get(index);
      if (!child) found.set(index, (child = FlameNodes.create(box, index)));
      return child;
    };
    if (this.inverted) this.findCallers(box, childFor);
    else this.findCallees(box, childFor);
    box.members = [];
    box.children = [...found.values()].filter((child) => child.value > 0).sort((a, b) => b.value - a.value);
    let { start } = box;
    for (const child of box.children) {
      child.start = start;
      start += child.value;
    }
    return box.children;
  }

  /**
   * The keys of the functions from the root to a box.
   * @param {FlameNode} box
   */
  pathTo(box) {
    const path = [];
    for (let step = box; step.parent; step = step.parent)
      path.push(functionKey(this.tree.functions, step.function));
    return path.reverse();
  }

  /**
   * Follows another graph's path, past the frames that this one doesn't have there.
   * @param {string[]} path
   */
  follow(path) {
    let box = this.root;
    for (const key of path)
      box =
        this.childrenOf(box).find((child) => functionKey(this.tree.functions, child.function) === key) ?? box;
    return box;
  }
}

/**
 * By function, whether it disappears under another library frame. What is searched for stays.
 * @param {Choices} state
 * @param {Functions} functions
 */
function foldableFunctions({ folded, search }, functions) {
  const matches = search.matches(functions);
  return folded
    ? functions.category.map((category, index) => isLibrary(category) && !matches?.[index])
    : null;
}
