//! What is wrong with a step, and where a recipe says it.

use itertools::Itertools;
use toml::de::{DeTable, DeValue};
use voxfeed_io::ErrorKind;

use crate::Error;

/// Names that are less alike than this are not suggested.
const MIN_LIKENESS: f64 = 0.3;

/// A bad setting or step, with its place in the recipe.
#[derive(Clone, Debug)]
pub struct SettingError {
    kind: ErrorKind,
    /// The way from the recipe's top level to the key or step.
    path: Vec<PathPart>,
    step: Option<&'static str>,
    reason: String,
}

#[derive(Clone, Debug)]
enum PathPart {
    Name(String),
    Index(usize),
}

impl SettingError {
    pub(in crate::pipeline) fn new(reason: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidInput, path: Vec::new(), step: None, reason: reason.into() }
    }

    pub(in crate::pipeline) fn of_key(key: &str, reason: impl Into<String>) -> Self {
        Self { path: vec![PathPart::Name(key.into())], ..Self::new(reason) }
    }

    /// `key` holds or is the `typed` name of a `kind` of thing, which is none of the `known`.
    pub(in crate::pipeline) fn unknown(key: &str, kind: &str, typed: &str, known: &[&str]) -> Self {
        let likeness = |name: &str| {
            let is_part = typed.len() > 2 && (name.contains(typed) || typed.contains(name));
            strsim::normalized_damerau_levenshtein(typed, name) + f64::from(is_part) / 2.0
        };
        let family = known.iter().filter(|name| name.split('_').contains(&typed)).join("` or `");
        let hint = match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            _ if !family.is_empty() => format!("; did you mean `{family}`?"),
            Some(name) if likeness(name) > MIN_LIKENESS => format!("; did you mean `{name}`?"),
            _ => format!(", only {}", known.iter().join(", ")),
        };
        Self::of_key(key, format!("there is no {kind} `{typed}`{hint}"))
    }

    /// Gives the error another kind than `InvalidInput`.
    pub(in crate::pipeline) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(in crate::pipeline) fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Names the step, unless the error already names one that is nested in it.
    pub(in crate::pipeline) fn in_step(self, name: &'static str) -> Self {
        Self { step: self.step.or(Some(name)), ..self }
    }

    /// Notes that the error lies in entry `index` of the list at `key`.
    pub(in crate::pipeline) fn within(mut self, key: &str, index: usize) -> Self {
        self.path.splice(..0, [PathPart::Name(key.into()), PathPart::Index(index)]);
        self
    }

    /// The message, with the line of `text` that it is about.
    pub(in crate::pipeline) fn locate(self, text: &str) -> String {
        let line = self.offset(text).map(|offset| 1 + text[..offset].matches('\n').count());
        let line = line.map(|line| format!("line {line}"));
        line.into_iter().chain(self.step.map(Into::into)).chain([self.reason]).join(": ")
    }

    fn offset(&self, text: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for key in &self.path {
            let found = match (key, value) {
                (PathPart::Name(name), DeValue::Table(table)) => table
                    .iter()
                    .find(|(key, _)| spelling(key.get_ref()) == *name)
                    .map(|(key, inner)| (key.span(), inner)),
                (PathPart::Index(index), DeValue::Array(list)) => {
                    list.get(*index).map(|inner| (inner.span(), inner))
                }
                _ => None,
            };
            if let Some((span, inner)) = found {
                (value, offset) = (inner.get_ref(), Some(span.start));
            }
        }
        offset
    }
}

impl From<SettingError> for Error {
    fn from(SettingError { kind, step, reason, .. }: SettingError) -> Self {
        step.into_iter().fold(Self::new(kind, reason), Self::in_step)
    }
}

/// A key or word of a recipe, whatever its letter case and its separators.
pub(in crate::pipeline) fn spelling(word: &str) -> String {
    word.trim().to_lowercase().replace(['-', ' '], "_")
}
