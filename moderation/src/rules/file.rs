//! A list's file: an entry on each line.

use backstop_job::RuleSettings;
use std::{collections::BTreeMap, fs::File, io::Read, path::Path, time::SystemTime};

const MAX_BYTES: u64 = 128 << 20;

/// Changes when a file does. `None` for one that is missing.
pub(super) type Stamp = Option<(SystemTime, u64)>;

pub(super) fn stamps(rules: &BTreeMap<String, RuleSettings>) -> Vec<Stamp> {
    let files = rules.values().flat_map(|rule| rule.lists()).filter_map(|(_, file)| file);
    files.map(|file| file.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok()).collect()
}

/// Its lines, but for blank ones and those that start with `# `.
pub(super) fn entries(file: &Path) -> Result<Vec<String>, String> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    match read {
        Err(error) => Err(format!("cannot read {}: {error}", file.display())),
        Ok(size) if size as u64 > MAX_BYTES => Err(format!("{} is over 128 MiB", file.display())),
        Ok(_) if is_damaged || text.contains('\0') => {
            Err(format!("{} is not UTF-8; save it as that", file.display()))
        }
        Ok(_) => {
            let lines = text.split(['\n', '\r']).map(str::trim);
            Ok(lines.filter(|line| !line.is_empty() && !line.starts_with("# ")).map(String::from).collect())
        }
    }
}
