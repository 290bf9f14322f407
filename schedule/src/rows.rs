//! What schedules keep in the store alone: the cursors, and word of changes to the book.

use backstop_backend::{Change, Expect, Row, RowWrite, Stamp, Store, Written};
use backstop_job::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};

/// Holds the rows, and names the roster of deploys. No queue can have this name.
pub(crate) const HOME: &str = ":schedules";
/// Is written after each change to the book. Its value stays the same until it is lost. No schedule can have this name.
pub(crate) const NEWS: &str = ":news";
const FORMAT: u8 = 1;

pub(crate) async fn read_all<T: DeserializeOwned>(
    store: &dyn Store,
    keys: &[String],
) -> Result<Vec<(Stamp, Option<T>)>> {
    let open = |row: Option<Row>| match row.map(|row| (row.stamp, serde_json::from_slice(&row.value))) {
        None => Ok((Stamp::VACANT, None)),
        Some((stamp, Ok((FORMAT, value)))) => Ok((stamp, Some(value))),
        _ => Err(Error::Unreadable(format!("a schedule's cursor is damaged, or newer than format {FORMAT}"))),
    };
    store.read(HOME, keys).await?.into_iter().map(open).collect()
}

pub(crate) async fn read<T: DeserializeOwned>(store: &dyn Store, key: &str) -> Result<(Stamp, Option<T>)> {
    Ok(read_all(store, &[key.into()]).await?.remove(0))
}

/// Puts a value, or none, over the row that has this stamp.
pub(crate) fn change(key: &str, over: Stamp, value: Option<&impl Serialize>) -> Change {
    let bytes = value.map(|value| serde_json::to_vec(&(FORMAT, value)).expect("it is plain JSON"));
    let row = bytes.map(|bytes| Row { stamp: Stamp::fresh(), value: bytes.into() });
    let write = RowWrite { key: key.into(), expect: Expect::Stamp(over), row, ttl: None, announce: false };
    Change { row: Some(write), entries: Vec::new() }
}

/// Gives the row's new stamp, unless another write came first.
pub(crate) async fn write(
    store: &dyn Store,
    key: &str,
    over: Stamp,
    value: &impl Serialize,
) -> Result<Option<Stamp>> {
    let change = change(key, over, Some(value));
    let stamp = change.row.as_ref().and_then(|write| Some(write.row.as_ref()?.stamp));
    let is_applied = store.write(HOME, &[change]).await? == [Written::Applied];
    Ok(stamp.filter(|_| is_applied))
}
