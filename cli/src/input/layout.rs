//! Finds what kind of file it is and where its columns are, then picks each row's cells.

use super::{
    Format, Source,
    lines::{Line, Lines},
    records::{Fields, NO_SEPARATOR, split},
    row::{COLUMNS, Cells},
};
use anyhow::{Result, bail};
use serde_json::{Map, value::RawValue};
use std::{collections::BTreeMap, path::Path};

/// How far down a header is looked for, below titles and notes.
const HEADER_LINES: usize = 20;
const SEPARATORS: [char; 4] = [',', '\t', ';', '|'];

pub(super) enum Layout {
    Table { separator: char, header: Vec<String>, columns: [Option<usize>; COLUMNS] },
    JsonLines { names: [Option<String>; COLUMNS] },
    Plain,
}

fn same_name(written: &str, name: &str) -> bool {
    written.trim().to_lowercase() == name.trim().to_lowercase()
}

fn split_alone(line: &Line, separator: char) -> Vec<String> {
    let mut nothing = Lines::new(Box::new(std::io::empty()));
    let fields = line.text.as_ref().ok().and_then(|text| split(text, separator, &mut nothing).ok()?.ok());
    fields.unwrap_or_default()
}

/// A header's separator and cells.
type Header = (char, Vec<String>);

/// The line as a header, if it names the text column.
fn as_header(line: &Line, text_column: &str) -> Option<Header> {
    let splits = SEPARATORS.into_iter().map(|separator| (separator, split_alone(line, separator)));
    let headers = splits.filter(|(_, cells)| cells.iter().any(|cell| same_name(cell, text_column)));
    let (separator, cells) = headers.max_by_key(|(_, cells)| cells.len())?;
    Some((if cells.len() == 1 { NO_SEPARATOR } else { separator }, cells))
}

fn is_json(line: &Line) -> bool {
    line.text.as_ref().is_ok_and(|text| serde_json::from_str::<Map<_, _>>(text).is_ok())
}

/// Whether the first line opens an object or array that later lines go on with, or is an array alone.
fn is_one_json_value(top: &[Line]) -> bool {
    let opening = top[0].text.as_deref().unwrap_or_default().trim();
    let is_whole = serde_json::from_str::<&RawValue>(opening).is_ok();
    opening == "{" || opening.starts_with('[') && (!is_whole || top.len() == 1)
}

/// The format that a file's name and first lines show. `header` has its place among those lines.
fn format_of(
    file: &Path,
    top: &[Line],
    header: Option<&(usize, Header)>,
    names_columns: bool,
) -> Result<Format> {
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let looks_like_json = is_json(&top[0]) || 2 * top.iter().filter(|line| is_json(line)).count() > top.len();
    Ok(match (extension.as_str(), header) {
        ("jsonl" | "ndjson" | "json", _) => Format::Jsonl,
        _ if looks_like_json => Format::Jsonl,
        ("csv" | "tsv", _) => Format::Csv,
        _ if names_columns || as_header(&top[0], "id").is_some_and(|(_, cells)| cells.len() > 1) => {
            Format::Csv
        }
        // Plain text can hold a line such as "hi, text", so only a first line or tabs settle it.
        (_, Some((0, _) | (_, ('\t', _)))) => Format::Csv,
        (_, Some((index, (_, cells)))) if cells.len() > 1 => {
            bail!(
                "line {} looks like a header: add --format csv if it is one, or --format lines",
                top[*index].number
            )
        }
        _ => Format::Lines,
    })
}

impl Layout {
    pub fn find(source: &Source, label: Option<&str>, lines: &mut Lines) -> Result<Self> {
        let flags = [&source.text_column, &source.id_column, &source.tenant_column, &source.subject_column]
            .map(Option::as_deref);
        let required = [flags[0], flags[1], flags[2], flags[3], label, source.image_column.as_deref()];
        let defaults = [Some("text"), Some("id"), Some("tenant"), Some("subject"), None, None];
        let names: [_; COLUMNS] = std::array::from_fn(|index| required[index].or(defaults[index]));
        // Rows with images need no text, so their header is found by that column.
        let text_column = flags[0].or(source.image_column.as_deref()).unwrap_or("text");

        let top = lines.peek_filled(HEADER_LINES)?;
        let Some(first) = top.first() else { return Ok(Self::Plain) };
        let header =
            top.iter().enumerate().find_map(|(index, line)| Some((index, as_header(line, text_column)?)));
        let names_columns = required.iter().any(Option::is_some);
        let format = source
            .format
            .map_or_else(|| format_of(&source.file, &top, header.as_ref(), names_columns), Ok)?;

        Ok(match (format, header) {
            (Format::Csv, Some((index, (separator, header)))) => {
                (0..=index).try_for_each(|_| lines.next_filled().map(drop))?;
                Self::table(separator, header, names, required)?
            }
            (Format::Csv, None) => {
                let shown: String =
                    first.text.clone().unwrap_or_else(|problem| problem).chars().take(120).collect();
                let remedy = if names[0] == Some(text_column) {
                    "; name it with --text-column, or use --format lines"
                } else {
                    ""
                };
                bail!("no column is named {text_column:?}{remedy}. Line {}: {shown}", first.number)
            }
            (Format::Jsonl, _) if is_one_json_value(&top) => {
                bail!("it is one JSON value; JSON Lines has an object on each line (try `jq -c '.[]'`)")
            }
            (Format::Jsonl, _) => Self::JsonLines { names: names.map(|name| name.map(String::from)) },
            (Format::Lines, _) if label.is_some() => bail!("plain lines have no labels"),
            (Format::Lines, _) if source.image_column.is_some() => bail!("plain lines have no images"),
            (Format::Lines, _) => Self::Plain,
        })
    }

    fn table(
        separator: char,
        header: Vec<String>,
        names: [Option<&str>; COLUMNS],
        required: [Option<&str>; COLUMNS],
    ) -> Result<Self> {
        let mut columns = [None; COLUMNS];
        for (index, name) in names.into_iter().enumerate() {
            let Some(name) = name else { continue };
            let mut found = (0..header.len()).filter(|column| same_name(&header[*column], name));
            columns[index] = found.next();
            if found.next().is_some() {
                bail!("two columns are named {name:?}");
            } else if columns[index].is_none() && required[index].is_some() {
                bail!("no column is named {name:?}; the columns are {}", header.join(", "));
            }
        }
        Ok(Self::Table { separator, header, columns })
    }

    /// The next row's line, and its cells or why it has none. Empty rows and repeated headers are passed over.
    pub fn next(&self, lines: &mut Lines) -> Result<Option<(u64, Result<Cells, String>)>> {
        while let Some(Line { number, text }) = lines.next_filled()? {
            let cells = match (self, text) {
                (_, Err(problem)) => Err(problem),
                (Self::Plain, Ok(text)) => Ok([Some(text), None, None, None, None, None]),
                (Self::JsonLines { names }, Ok(text)) => json_cells(&text, names),
                (Self::Table { separator, header, columns }, Ok(text)) => {
                    match split(&text, *separator, lines)? {
                        Ok(fields) if fields.iter().all(|field| field.trim().is_empty()) => continue,
                        Ok(fields) if fields == *header && header.len() > 1 => continue,
                        fields => table_cells(fields, header.len(), columns),
                    }
                }
            };
            return Ok(Some((number, cells)));
        }
        Ok(None)
    }
}

fn table_cells(fields: Fields, width: usize, columns: &[Option<usize>; COLUMNS]) -> Result<Cells, String> {
    let fields = fields?;
    // Part of the text may be in the extra fields, and would go unread.
    if fields.iter().skip(width).any(|field| !field.trim().is_empty()) {
        return Err(format!(
            "it has {} fields and the header has {width} (put quotes around a text that holds the separator)",
            fields.len()
        ));
    }
    Ok(columns.map(|column| fields.get(column?).cloned()))
}

fn json_cells(line: &str, names: &[Option<String>; COLUMNS]) -> Result<Cells, String> {
    // Raw values, so that an id of twenty digits keeps them all.
    let object: BTreeMap<String, &RawValue> = serde_json::from_str(line)
        .map_err(|error| format!("it is not a JSON object (column {})", error.column()))?;
    let mut cells = Cells::default();
    for (cell, name) in cells.iter_mut().zip(names) {
        let Some(name) = name else { continue };
        let value = object.get(name).or_else(|| Some(object.iter().find(|(key, _)| same_name(key, name))?.1));
        *cell = match value.map_or("null", |value| value.get()) {
            "null" => None,
            nested if nested.starts_with(['[', '{']) => {
                return Err(format!("its {name:?} is not a string or a number"));
            }
            text if text.starts_with('"') => serde_json::from_str(text)
                .map_err(|_| format!("its {name:?} holds half of a surrogate pair"))?,
            scalar => Some(scalar.into()),
        };
    }
    Ok(cells)
}
