//! The `--output` file, and taking up where an earlier run left off.
//!
//! The output is in input order, and each run writes it anew. So that no kill loses what was paid
//! for, final outcomes also go to a journal beside it as they come, until the output is whole.

use crate::{
    input::Row,
    invalid,
    output::{OutcomeLine, count, note, write_json},
};
use anyhow::{Context, Result};
use backstop_job::{Digest, Outcome, State};
use backstop_moderation::Verdict;
use serde::Deserialize;
use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    fs::{File, OpenOptions, TryLockError},
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

/// Far above any outcome's line.
const MAX_LINE_BYTES: u64 = 16 << 20;

pub struct OutputFile {
    output: File,
    journal_path: PathBuf,
    journal: RefCell<BufWriter<File>>,
    earlier: RefCell<BufReader<File>>,
    /// Where in the journal each earlier final outcome starts.
    offsets: HashMap<Digest, u64>,
    /// Those that a row of this run has asked for.
    used: RefCell<HashSet<u64>>,
}

/// As much of a line as says whether it is final.
#[derive(Deserialize)]
struct Brief {
    key: Digest,
    state: State,
    provisional: bool,
}

/// Calls `visit` with the key, offset and bytes of each final outcome. Says whether the file holds outcomes at all.
fn scan(file: &File, mut visit: impl FnMut(Digest, u64, &[u8]) -> io::Result<()>) -> io::Result<bool> {
    let (mut reader, mut line, mut offset) = (BufReader::new(file), Vec::new(), 0);
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        match serde_json::from_slice(&line) {
            Ok(Brief { key, state: State::Done, provisional: false }) => {
                visit(key, offset, line.trim_ascii_end())?
            }
            // A kill can cut any line short, but not so that it ends in a line break or starts otherwise.
            Err(_) if offset == 0 && (line.ends_with(b"\n") || !line.starts_with(b"{\"id\":")) => {
                return Ok(false);
            }
            _ => {}
        }
        offset += line.len() as u64;
        line.clear();
    }
    Ok(true)
}

impl OutputFile {
    pub fn open(path: &Path) -> Result<Self> {
        let cannot_use =
            |problem: &dyn std::fmt::Display| invalid(format!("--output {}: {problem}", path.display()));
        let journal = path.with_added_extension("resume");
        // Deleting the output is how a user starts afresh.
        if !path.exists() && journal.exists() {
            std::fs::remove_file(&journal).map_err(|error| cannot_use(&error))?;
        }
        let output = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(|error| cannot_use(&error))?;
        if !output.metadata()?.is_file() {
            return Err(cannot_use(&"it is not a regular file (--json writes to standard output)"));
        } else if let Err(TryLockError::WouldBlock) = output.try_lock() {
            return Err(cannot_use(&"another run is writing it"));
        } else if !scan(&output, |_, _, _| Ok(()))? {
            return Err(cannot_use(
                &"it holds something other than outcomes; remove it, or name another file",
            ));
        }
        Self::move_to_journal(output, journal).with_context(|| format!("cannot write {}", path.display()))
    }

    fn move_to_journal(mut output: File, journal_path: PathBuf) -> io::Result<Self> {
        let journal = OpenOptions::new().read(true).append(true).create(true).open(&journal_path)?;
        let mut offsets = HashMap::new();
        scan(&journal, |key, offset, _| {
            offsets.insert(key, offset);
            Ok(())
        })?;
        let mut end = journal.metadata()?.len();
        let mut journal = BufWriter::new(journal);
        if end > 0 {
            // Ends a line that a kill cut short.
            journal.write_all(b"\n")?;
            end += 1;
        }
        output.rewind()?;
        scan(&output, |key, _, line| {
            if *offsets.entry(key).or_insert(end) == end {
                journal.write_all(&[line, b"\n"].concat())?;
                end += line.len() as u64 + 1;
            }
            Ok(())
        })?;
        journal.flush()?;
        journal.get_ref().sync_all()?;
        output.set_len(0)?;
        let earlier = BufReader::with_capacity(1024, File::open(&journal_path)?).into();
        Ok(Self { output, journal_path, journal: journal.into(), earlier, offsets, used: RefCell::default() })
    }

    /// The final outcome that an earlier run gave this row.
    pub fn kept(&self, row: &Row) -> Result<Option<Outcome<Verdict>>> {
        let Some(offset) = self.offsets.get(&row.key) else { return Ok(None) };
        self.used.borrow_mut().insert(*offset);
        let (mut earlier, mut line) = (self.earlier.borrow_mut(), Vec::new());
        earlier.seek(SeekFrom::Start(*offset))?;
        earlier.read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line).ok().filter(|outcome: &Outcome<Verdict>| outcome.result.is_some()))
    }

    /// Journals an outcome, if it is final.
    pub fn keep(&self, row: &Row, outcome: &Outcome<Verdict>) -> io::Result<()> {
        let mut line = Vec::new();
        if outcome.state == State::Done && !outcome.provisional {
            write_json(&mut line, &OutcomeLine { id: &row.id, outcome });
        }
        self.journal.borrow_mut().write_all(&line)
    }

    pub fn write(&self, rows: &[(Row, Outcome<Verdict>)]) -> io::Result<()> {
        let mut lines = Vec::new();
        rows.iter().for_each(|(row, outcome)| write_json(&mut lines, &OutcomeLine { id: &row.id, outcome }));
        (&self.output).write_all(&lines)
    }

    pub fn flush(&self) -> io::Result<()> {
        self.journal.borrow_mut().flush()
    }

    /// The output is whole, so the journal can go, unless it alone holds outcomes that were paid for.
    pub fn finish(self) -> io::Result<()> {
        self.output.sync_all()?;
        let others = self.offsets.len() - self.used.borrow().len();
        if others == 0 {
            return std::fs::remove_file(&self.journal_path);
        }
        let journal = self.journal_path.display();
        note(&format!(
            "{journal} keeps {} of rows that are not in this file",
            count(others as u64, "earlier outcome")
        ));
        self.flush()
    }
}
