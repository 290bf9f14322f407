use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read},
};

/// Twice the largest payload that a queue can be set to take.
pub(super) const MAX_ROW_BYTES: usize = 16 << 20;
/// Past this, the input is taken to have no line breaks at all.
const ENDLESS: usize = 256 << 20;

const NOT_TEXT: &str =
    "it is not text (save a spreadsheet as CSV; for UTF-16 with no byte-order mark, add --encoding utf-16le)";

/// One line of a file, without its ending.
#[derive(Debug, Clone)]
pub(super) struct Line {
    pub number: u64,
    /// Or why it cannot be read.
    pub text: Result<String, String>,
}

/// Lines that end in LF, CR LF or CR, in bounded memory. Lines can be put back to be read again.
pub(super) struct Lines {
    reader: BufReader<Box<dyn Read + Send>>,
    put_back: VecDeque<Line>,
    count: u64,
    after_return: bool,
}

impl Line {
    pub fn is_blank(&self) -> bool {
        self.text.as_ref().is_ok_and(|text| text.trim().is_empty())
    }
}

impl Lines {
    pub fn new(text: Box<dyn Read + Send>) -> Self {
        Self {
            reader: BufReader::with_capacity(1 << 16, text),
            put_back: VecDeque::new(),
            count: 0,
            after_return: false,
        }
    }

    pub fn put_back(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.put_back.push_front(line));
    }

    /// Up to `count` of the next lines that are not blank. They can all be read again.
    pub fn peek_filled(&mut self, count: usize) -> io::Result<Vec<Line>> {
        let mut seen = Vec::from_iter(self.next_filled()?);
        // A quoted text may hold blank lines, so they are put back too.
        while seen.len() < 2 * count
            && let Some(line) = self.next()?
        {
            seen.push(line);
        }
        let filled = seen.iter().filter(|line| !line.is_blank()).take(count).cloned().collect();
        self.put_back(seen);
        Ok(filled)
    }

    pub fn next_filled(&mut self) -> io::Result<Option<Line>> {
        loop {
            match self.next()? {
                Some(line) if line.is_blank() => {}
                other => return Ok(other),
            }
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.put_back.pop_front() {
            return Ok(Some(line));
        }
        if std::mem::take(&mut self.after_return) && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        let (mut bytes, mut length) = (Vec::new(), 0);
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() && length == 0 {
                return Ok(None);
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let part = &buffer[..end.unwrap_or(buffer.len())];
            length += part.len();
            if length <= MAX_ROW_BYTES {
                bytes.extend_from_slice(part);
            } else if length > ENDLESS {
                return Err(io::Error::other(format!("line {} has no end in 256 MiB", self.count + 1)));
            }
            self.after_return = end.is_some_and(|end| buffer[end] == b'\r');
            let (used, is_whole) =
                (end.map_or(part.len(), |end| end + 1), end.is_some() || buffer.is_empty());
            self.reader.consume(used);
            if is_whole {
                break;
            }
        }
        self.count += 1;
        if self.count == 1
            && (bytes.starts_with(b"PK\x03\x04") || bytes.iter().filter(|byte| **byte == 0).count() > 1)
        {
            return Err(io::Error::other(NOT_TEXT));
        }
        let text = match String::from_utf8(bytes) {
            _ if length > MAX_ROW_BYTES => Err("it is longer than 16 MiB".into()),
            text => text.map_err(|_| "it is not UTF-8 (name the file's encoding, as in --encoding gbk or --encoding windows-1252)".into()),
        };
        Ok(Some(Line { number: self.count, text }))
    }
}
