//! A prefix tree that its caller walks, and so may skip a character or try several readings of it.

use rustc_hash::FxHashMap;

pub type Node = u32;
pub const ROOT: Node = 0;

#[derive(Debug)]
pub struct Trie<T> {
    children: FxHashMap<(Node, char), Node>,
    values: FxHashMap<Node, Vec<T>>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { children: Default::default(), values: Default::default() }
    }
}

impl<T: PartialEq> Trie<T> {
    pub fn insert(&mut self, key: impl IntoIterator<Item = char>, value: T) {
        let node = key.into_iter().fold(ROOT, |node, character| {
            let unused = self.children.len() as Node + 1;
            *self.children.entry((node, character)).or_insert(unused)
        });
        let values = self.values.entry(node).or_insert_with(|| Vec::with_capacity(1));
        if !values.contains(&value) {
            values.push(value);
        }
    }

    pub fn child(&self, node: Node, character: char) -> Option<Node> {
        self.children.get(&(node, character)).copied()
    }

    pub fn values(&self, node: Node) -> &[T] {
        self.values.get(&node).map_or(&[], Vec::as_slice)
    }

    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }
}
