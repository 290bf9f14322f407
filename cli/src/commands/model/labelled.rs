use crate::input::{BadRows, Source};
use anyhow::Result;
use backstop_fallback_models::Features;

/// Hands over each good row's features, and whether its label says to block.
pub fn read(source: &Source, label: &str, mut take: impl FnMut(Features, bool)) -> Result<BadRows> {
    let mut bad_rows = BadRows::default();
    for row in source.open(Some(label))? {
        let Some(row) = bad_rows.screen(row?) else { continue };
        match row.label.as_deref().and_then(says_block) {
            Some(block) => take(Features::of(&row.text), block),
            None => bad_rows
                .report(row.line, &format!("its {label} is {:?}, not 1 or 0", row.label.unwrap_or_default())),
        }
    }
    Ok(bad_rows)
}

fn says_block(label: &str) -> Option<bool> {
    match (label.to_lowercase().as_str(), label.replace(',', ".").parse::<f64>()) {
        ("true" | "yes" | "block", _) | (_, Ok(1.0)) => Some(true),
        ("false" | "no" | "allow", _) | (_, Ok(0.0)) => Some(false),
        _ => None,
    }
}

#[test]
fn a_label_is_read_however_a_spreadsheet_writes_it() {
    assert_eq!(["1", "1,0", "1.00E+00", "TRUE"].map(says_block), [Some(true); 4]);
    assert_eq!(["0", "0.0", "No"].map(says_block), [Some(false); 3]);
    assert_eq!(["0.7", "2", "NaN"].map(says_block), [None; 3]);
}
