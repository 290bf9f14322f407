use std::collections::VecDeque;

/// Counts the bad ones among the latest events.
#[derive(Debug)]
pub(crate) struct Window {
    events: VecDeque<bool>,
    size: usize,
    bad: usize,
}

impl Window {
    pub fn new(size: usize) -> Self {
        Self { events: VecDeque::new(), size, bad: 0 }
    }

    pub fn push(&mut self, bad: bool) {
        if self.events.len() == self.size && self.events.pop_front() == Some(true) {
            self.bad -= 1;
        }
        self.events.push_back(bad);
        self.bad += usize::from(bad);
    }

    pub fn clear(&mut self) {
        self.events.clear();
        self.bad = 0;
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    pub fn bad(&self) -> usize {
        self.bad
    }
}
