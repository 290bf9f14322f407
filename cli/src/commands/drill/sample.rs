use crate::{
    input::{BadRows, Source},
    output::{count, note},
};
use anyhow::Result;
use backstop_drill::{Sample, SampleRow};

const MAX_BYTES: usize = 64 << 20;

/// The file's good rows, as far as a drill has use for them.
pub fn read(
    source: &Source,
    label: Option<&str>,
    fits: &dyn Fn(&SampleRow) -> backstop_job::Result<()>,
    bad_rows: &mut BadRows,
) -> Result<Sample> {
    let (mut rows, mut bytes, mut images) = (Vec::new(), 0, 0);
    for (number, row) in source.open(label)?.enumerate() {
        if number == Sample::MAX_ROWS || bytes > MAX_BYTES {
            note(&format!("only the first {} are used", count(number as u64, "row")));
            break;
        }
        let Some(row) = bad_rows.screen(row?) else { continue };
        let cell = row.label.as_deref().unwrap_or_default();
        let Some(score) = label.map_or(Some(0.0), |_| score(cell)) else {
            let label = label.unwrap_or_default();
            bad_rows.report(row.line, &format!("its {label} is {cell:?}, not 1, 0 or a score between them"));
            continue;
        };
        images += u64::from(row.image.is_some());
        let own = SampleRow {
            text: row.text.clone(),
            tenant: row.tenant.clone(),
            subject: row.subject.clone(),
            score,
        };
        match fits(&own) {
            Ok(()) if own.text.is_empty() => {}
            Ok(()) => {
                bytes += own.text.len();
                rows.push(own);
            }
            Err(error) => bad_rows.refused(&row, error)?,
        }
    }
    if images > 0 {
        note(&format!("a drill sends only texts, so it leaves out {}", count(images, "image")));
    }
    Ok(Sample::new(rows, label.map(String::from))?)
}

fn score(label: &str) -> Option<f64> {
    match label.to_lowercase().as_str() {
        "true" | "yes" | "block" => Some(1.0),
        "false" | "no" | "allow" => Some(0.0),
        number => number.replace(',', ".").parse().ok().filter(|score| (0.0..=1.0).contains(score)),
    }
}
