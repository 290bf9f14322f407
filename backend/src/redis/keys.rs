use backstop_job::Shelf;
use redis::{RedisWrite, ToRedisArgs};
use std::io::Write;

/// Comes before a row's own key.
pub(super) const ROWS: &str = "r:";

/// One argument in parts, written straight into the command.
pub(super) struct Joined<'a, const N: usize>(pub [&'a [u8]; N]);

impl<const N: usize> ToRedisArgs for Joined<'_, N> {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        let mut argument = out.writer_for_next_arg();
        self.0.iter().for_each(|part| argument.write_all(part).expect("a command is a buffer"));
    }
}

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

    pub fn row<'a>(&'a self, key: &'a str) -> Joined<'a, 3> {
        Joined([&self.prefix, ROWS, key].map(str::as_bytes))
    }

    /// In the order that the scripts' `shelf_at` reads them.
    pub fn shelf(&self, shelf: Shelf) -> [String; 9] {
        [
            "entries",
            "payloads",
            "payload_bytes",
            "order",
            "retired",
            "room_taken",
            "in_room",
            "groups",
            "group_of",
        ]
        .map(|part| format!("{}{shelf}:{part}", self.prefix))
    }

    pub fn pile(&self, pile: &str) -> [String; 3] {
        ["values", "places", "size"].map(|part| format!("{}{pile}:{part}", self.prefix))
    }
}
