use std::{
    collections::HashMap,
    io::{BufRead, Read, Seek},
    str::FromStr,
};

use crate::{
    Error, Result,
    store::{Location, Windows},
};

/// 3D Slicer's headers of several hundred segments take a few hundred KiB.
const MAX_HEADER_BYTES: u64 = 4 << 20;

/// A header that is lines of keys and values, as NRRD and MetaImage have.
pub(crate) struct TextHeader {
    /// It stands after the last line that was read.
    pub file: Windows,
    /// The keys are in lower case, and without spaces.
    fields: HashMap<String, String>,
}

impl TextHeader {
    pub fn new(location: &Location) -> Self {
        Self { file: Windows::new(location), fields: HashMap::new() }
    }

    /// The next line without the space around it, or `None` at the end of the file.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        let (mut line, room) = (Vec::new(), MAX_HEADER_BYTES - self.file.stream_position()?);
        if (&mut self.file).take(room).read_until(b'\n', &mut line)? as u64 == room {
            return Err(Error::over_limit("its header is longer than the limit of 4 MiB"));
        }
        let text = String::from_utf8_lossy(&line);
        Ok((!line.is_empty()).then(|| text.trim_start_matches('\u{feff}').trim().into()))
    }

    pub fn insert(&mut self, key: &str, value: &str) {
        self.fields.insert(normal(key), value.trim().into());
    }

    /// The value of `key`, however the file spaces and capitalises that key.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.fields.get(&normal(key)).map(String::as_str)
    }

    /// The value of `key` in lower case, which must be there.
    pub fn word(&self, key: &str) -> Result<String> {
        self.text(key).map(str::to_lowercase).ok_or_else(|| lacks(key))
    }

    /// The value of `key` as a list of `count` numbers.
    pub fn numbers<T: FromStr>(&self, key: &str, count: usize) -> Result<Option<Vec<T>>> {
        let parse = |text: &str| {
            let words = text.split([' ', '\t', ',', '(', ')']).filter(|word| !word.is_empty());
            let numbers: Option<Vec<T>> = words.map(|word| word.parse().ok()).collect();
            numbers.filter(|numbers| numbers.len() == count).ok_or_else(|| {
                let expected =
                    if count == 1 { "a number".into() } else { format!("{count} numbers") };
                self.invalid(key, &expected)
            })
        };
        self.text(key).map(parse).transpose()
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.numbers(key, 1)?.and_then(|mut numbers| numbers.pop()))
    }

    /// The lengths of the axes, which are listed under `key` and counted under `rank_key`.
    pub fn lengths(&self, key: &str, rank_key: &str) -> Result<Vec<u64>> {
        let rank = self.number(rank_key)?.ok_or_else(|| lacks(rank_key))?;
        self.numbers(key, rank)?.ok_or_else(|| lacks(key))
    }

    /// The error for a value of `key` that is not what was `expected`.
    pub fn invalid(&self, key: &str, expected: &str) -> Error {
        let value: String = self.text(key).unwrap_or_default().chars().take(200).collect();
        Error::corrupt(format!("its {key} is {value:?}, not {expected}"))
    }

    /// The name under `key` of the one file that has the voxels, if there is such a key.
    pub fn data_file(&self, key: &str) -> Result<Option<&str>> {
        let Some(name) = self.text(key) else { return Ok(None) };
        let words = Vec::from_iter(name.split_whitespace());
        match words.first() {
            None => Err(self.invalid(key, "the name of a file")),
            Some(first) if *first == "LIST" || first.contains('%') && words.len() > 1 => {
                Err(Error::unsupported(
                    "its voxels are spread over several files, which is not supported",
                ))
            }
            Some(_) => Ok(Some(name)),
        }
    }
}

fn normal(key: &str) -> String {
    key.replace([' ', '\t'], "").to_lowercase()
}

fn lacks(key: &str) -> Error {
    Error::corrupt(format!("its header is cut short or damaged: it has no {key}"))
}
