use backstop_job::Shelf;

/// The names of one queue's keys. They share a hash tag, so a script finds them in one slot.
pub(super) struct Keys {
    prefix: String,
}

impl Keys {
    /// The `1` is the version of the layout.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { prefix: format!("{namespace}:1:{{{name}}}:") }
    }

    pub fn named(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    pub fn row(&self, key: &str) -> String {
        [&self.prefix, "row:", key].concat()
    }

    /// In the order that the scripts' `shelf_at` reads them.
    pub fn shelf(&self, shelf: Shelf) -> [String; 6] {
        ["entries", "payloads", "payload_bytes", "order", "retired", "in_room"]
            .map(|part| format!("{}{shelf}:{part}", self.prefix))
    }

    pub fn cache(&self) -> [String; 3] {
        ["cache:values", "cache:ages", "cache:size"].map(|name| self.named(name))
    }
}
