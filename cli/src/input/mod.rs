//! Reads the rows of a CSV, TSV, JSON Lines or plain text file, one at a time.

mod layout;
mod lines;
mod records;
mod row;

pub use row::Row;

use crate::{Exit, invalid, output};
use anyhow::Result;
use backstop_job::Error;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use layout::Layout;
use lines::Lines;
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};
use tokio::sync::mpsc;

/// Rows that are read ahead of their use.
const READ_AHEAD: usize = 1024;
/// Rows that may each hold megabytes.
const IMAGES_AT_ONCE: usize = 16;
/// Past this many, bad rows are only counted.
const BAD_ROWS_SHOWN: u64 = 1000;

/// A file, and how to read it.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Reading the file")]
pub struct Source {
    /// CSV, TSV, JSON Lines or plain lines of text; - for standard input
    #[arg(help_heading = "Arguments")]
    pub file: PathBuf,
    /// The column that holds the text [default: text]
    #[arg(long, value_name = "NAME", visible_alias = "text")]
    text_column: Option<String>,
    /// The column that names each row [default: id, if present]
    #[arg(long, value_name = "NAME", visible_alias = "id")]
    id_column: Option<String>,
    /// The column that names the customer [default: tenant, if present]
    #[arg(long, value_name = "NAME", visible_alias = "tenant")]
    tenant_column: Option<String>,
    /// The column that names the end user [default: subject, if present]
    #[arg(long, value_name = "NAME", visible_alias = "subject")]
    subject_column: Option<String>,
    /// The column that holds an image: a URL, or a path from this file's folder
    #[arg(long, value_name = "NAME", visible_alias = "image")]
    image_column: Option<String>,
    /// The kind of file, where its name and first line do not show it
    #[arg(long)]
    format: Option<Format>,
    /// The encoding of a file that is not UTF-8 and has no byte-order mark, such as gbk or windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Format {
    /// A header, and columns separated by commas, tabs, semicolons or bars
    #[value(alias = "tsv")]
    Csv,
    /// A JSON object on each line
    Jsonl,
    /// A text on each line
    Lines,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("no such encoding")
}

/// A row that cannot be used. The rest of the file still can.
#[derive(Debug, PartialEq, Eq)]
pub struct BadRow {
    pub line: u64,
    pub problem: String,
}

/// A file's rows. An outer error ends the file.
pub struct Rows {
    lines: Lines,
    layout: Layout,
    count: u64,
    name: String,
    folder: PathBuf,
    read_ahead: usize,
}

impl Source {
    /// Opens the file and finds its columns. `label` names one more that it must have.
    pub fn open(&self, label: Option<&str>) -> Result<Rows> {
        self.read(bytes_of(&self.file)?, label)
    }

    /// How many rows to hold at once, of a stage that would hold this many texts.
    pub fn at_once(&self, texts: usize) -> usize {
        if self.image_column.is_some() { IMAGES_AT_ONCE } else { texts }
    }

    /// Whether writing to `path` would destroy this file.
    pub fn is_same_file(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.file.canonicalize().is_ok_and(|file| file == path))
    }

    fn read(&self, bytes: Box<dyn Read + Send>, label: Option<&str>) -> Result<Rows> {
        let (mut lines, name) = (lines_of(bytes, self.encoding), self.file.display().to_string());
        let layout =
            Layout::find(self, label, &mut lines).map_err(|error| invalid(format!("{name}: {error}")))?;
        let folder = self.file.parent().unwrap_or(Path::new("")).into();
        Ok(Rows { lines, layout, count: 0, name, folder, read_ahead: self.at_once(READ_AHEAD) })
    }
}

fn bytes_of(file: &Path) -> Result<Box<dyn Read + Send>> {
    Ok(match file.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(File::open(file).map_err(|error| invalid(format!("{}: {error}", file.display())))?),
    })
}

fn lines_of(bytes: Box<dyn Read + Send>, encoding: Option<&'static Encoding>) -> Lines {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).bom_override(true).strip_bom(true).utf8_passthru(true);
    Lines::new(Box::new(decoder.build(bytes)))
}

/// A line's number, and its JSON or why that cannot be read.
pub type Payload = (u64, Result<serde_json::Value, String>);

/// The lines of a JSON Lines file, whatever they hold.
pub fn payloads(file: &Path) -> Result<impl Iterator<Item = Result<Payload>>> {
    let (mut lines, name) = (lines_of(bytes_of(file)?, None), file.display());
    Ok(std::iter::from_fn(move || lines.next_filled().transpose()).enumerate().map(move |(index, line)| {
        let line = line.map_err(|error| invalid(format!("{name}: {error}")))?;
        // Some of its later lines would pass for payloads.
        if index == 0 && line.text.as_ref().is_ok_and(|text| text.trim_end().ends_with(['{', '[', ','])) {
            return Err(invalid(format!(
                "{name}: line {} opens JSON that goes on below; give JSON Lines, a whole payload on each (`jq -c '.[]'` splits a list)",
                line.number
            )));
        }
        Ok((line.number, line.text.and_then(|text| backstop_admin::read_json_line(&text))))
    }))
}

impl Iterator for Rows {
    type Item = Result<Result<Row, BadRow>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (line, cells) = match self.layout.next(&mut self.lines).transpose()? {
            Ok(record) => record,
            Err(error) => return Some(Err(invalid(format!("{}: {error}", self.name)))),
        };
        self.count += 1;
        let row = cells.and_then(|cells| Row::new(line, self.count, cells, &self.folder));
        Some(Ok(row.map_err(|problem| BadRow { line, problem })))
    }
}

impl Rows {
    /// Reads on a thread of its own, a bounded way ahead.
    pub fn in_background(self) -> mpsc::Receiver<Result<Result<Row, BadRow>>> {
        let (sender, rows) = mpsc::channel(self.read_ahead);
        std::thread::spawn(move || {
            for row in self {
                let is_last = row.is_err();
                if sender.blocking_send(row).is_err() || is_last {
                    break;
                }
            }
        });
        rows
    }
}

/// Reports bad rows, and remembers that there were some.
#[derive(Default)]
pub struct BadRows(u64);

impl BadRows {
    /// The row, if it is good.
    pub fn screen(&mut self, row: Result<Row, BadRow>) -> Option<Row> {
        row.map_err(|BadRow { line, problem }| self.report(line, &problem)).ok()
    }

    /// Reports a row that the queue refused. Any other error is handed back.
    pub fn refused(&mut self, row: &Row, error: Error) -> Result<(), Error> {
        match error {
            Error::Invalid(problem) if row.image.is_some() && problem.starts_with("payload is") => {
                self.report(row.line, &format!("{problem}. A queue with an `images` section takes 8 MiB"))
            }
            Error::Invalid(_) | Error::Conflict { .. } => self.report(row.line, &error.to_string()),
            other => return Err(other),
        }
        Ok(())
    }

    pub fn report(&mut self, line: u64, problem: &str) {
        self.0 += 1;
        if self.0 <= BAD_ROWS_SHOWN {
            output::note(&format!("line {line}: {problem}"));
        }
    }

    pub fn finish(self) -> Exit {
        if self.0 == 0 {
            return Exit::Done;
        }
        output::note(&format!("{} skipped", output::count(self.0, "bad row")));
        Exit::BadInput
    }
}

#[cfg(test)]
mod tests;
