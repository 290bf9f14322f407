use crate::{Error, Result};
use serde::Serialize;
use serde_json::{Value, value::RawValue};

/// JSON that Backstop carries without reading it.
pub type Json = Box<RawValue>;

/// Below the 128 levels at which a worker's JSON reader gives up.
const MAX_DEPTH: usize = 100;

/// JSON with sorted object keys, so that equal values give equal bytes and equal hashes.
pub fn canonical_json(value: &impl Serialize) -> Result<Json> {
    let invalid = |error| Error::Invalid(format!("the value cannot be written as JSON: {error}"));
    let mut value = serde_json::to_value(value).map_err(invalid)?;
    if is_deeper_than(&value, MAX_DEPTH) {
        return Err(Error::Invalid(format!("the value is nested more than {MAX_DEPTH} levels deep")));
    }
    value.sort_all_objects();
    serde_json::value::to_raw_value(&value).map_err(invalid)
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper_than(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|item| is_deeper_than(item, levels - 1)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::collections::HashMap;

    #[test]
    fn the_order_of_a_map_does_not_change_its_bytes() {
        let map: HashMap<_, _> = ('a'..='e').map(|letter| (letter, 1)).collect();
        assert_eq!(canonical_json(&map).unwrap().get(), r#"{"a":1,"b":1,"c":1,"d":1,"e":1}"#);
    }

    #[test]
    fn nesting_past_the_limit_is_refused() {
        let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
        assert!(canonical_json(&nested(100)).is_ok());
        assert!(canonical_json(&nested(101)).unwrap_err().to_string().contains("100 levels"));
    }
}
