//! Splits delimited text into fields. The usual CSV readers let one stray quote swallow the rows
//! after it without a word; here it costs its own row only, and is reported.

use super::lines::{Lines, MAX_ROW_BYTES};
use std::io;

/// The separator of a file with one column: no line holds it.
pub(super) const NO_SEPARATOR: char = '\n';

/// A record's fields, or why it has none.
pub(super) type Fields = Result<Vec<String>, String>;

/// Splits the record that starts with `first`. A quoted field may go on over the next `lines`.
pub(super) fn split(first: &str, separator: char, lines: &mut Lines) -> io::Result<Fields> {
    let (mut record, mut borrowed) = (first.to_owned(), Vec::new());
    let (mut fields, mut start) = (Vec::new(), 0);
    loop {
        let opening = record.len() - record[start..].trim_start_matches(' ').len();
        let mut quoted = None;
        if record[opening..].starts_with('"') {
            let (lines_before, length_before) = (borrowed.len(), record.len());
            let mut from = opening + 1;
            let closing = loop {
                if let Some(closing) = closing_quote(&record, from) {
                    break Some(closing);
                }
                let Some(line) = lines.next()? else { break None };
                let text = line.text.clone().ok().filter(|_| record.len() < MAX_ROW_BYTES);
                borrowed.push(line);
                let Some(text) = text else { break None };
                from = record.len();
                record.extend(["\n", &text]);
            };
            quoted = closing.and_then(|closing| {
                let after = record[closing + 1..].trim_start_matches(' ');
                (after.is_empty() || after.starts_with(separator))
                    .then(|| (closing, record.len() - after.len()))
            });
            // Files with tabs are often written with no quoting, and then a quote is just text.
            if quoted.is_none() && closing.is_none_or(|closing| closing >= length_before) {
                if separator != '\t' {
                    lines.put_back(borrowed);
                    return Ok(Err("a quote is opened and not closed".into()));
                }
                lines.put_back(borrowed.split_off(lines_before));
                record.truncate(length_before);
            }
        }
        let end = quoted.map_or_else(
            || record[start..].find(separator).map_or(record.len(), |at| start + at),
            |(_, end)| end,
        );
        fields.push(match quoted {
            Some((closing, _)) => record[opening + 1..closing].replace("\"\"", "\""),
            None => record[start..end].to_owned(),
        });
        if end == record.len() {
            // Two stray quotes can also enclose whole rows. Real texts seldom hold tabs, let alone just as many.
            let tabs = |line: &str| line.matches('\t').count();
            if separator == '\t'
                && !borrowed.is_empty()
                && fields.iter().any(|field| field.contains('\t'))
                && record.lines().all(|line| tabs(line) == tabs(first))
            {
                lines.put_back(borrowed);
                return Ok(Err("its quote is not closed, or encloses lines that look like rows".into()));
            }
            return Ok(Ok(fields));
        }
        start = end + 1;
    }
}

/// The first quote that is not doubled.
fn closing_quote(record: &str, mut from: usize) -> Option<usize> {
    loop {
        let quote = from + record[from..].find('"')?;
        if !record[quote + 1..].starts_with('"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}
