//! What is wrong with a step, and where a recipe says it.

use itertools::Itertools;
use toml::de::{DeTable, DeValue};

use crate::Error;

/// Names that are less alike than this are not suggested.
const MIN_LIKENESS: f64 = 0.3;

/// A bad setting or step.
#[derive(Clone, Debug)]
pub struct Mistake {
    /// From the recipe's top level to the key or step.
    path: Vec<Key>,
    step: Option<&'static str>,
    reason: String,
}

#[derive(Clone, Debug)]
enum Key {
    Name(String),
    Index(usize),
}

impl Mistake {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self { path: Vec::new(), step: None, reason: reason.into() }
    }

    pub(super) fn of_key(key: &str, reason: impl Into<String>) -> Self {
        Self { path: vec![Key::Name(key.into())], ..Self::new(reason) }
    }

    /// `key` holds or is the `typed` name of a `kind` of thing, which is none of the `known`.
    pub(super) fn unknown(key: &str, kind: &str, typed: &str, known: &[&str]) -> Self {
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

    /// Names the step, unless one that is nested in it has the blame.
    pub(super) fn in_step(self, name: &'static str) -> Self {
        Self { step: self.step.or(Some(name)), ..self }
    }

    /// It lies in entry `index` of the list at `key`.
    pub(super) fn within(mut self, key: &str, index: usize) -> Self {
        self.path.splice(..0, [Key::Name(key.into()), Key::Index(index)]);
        self
    }

    /// The message, with the line of `text` that it is about.
    pub(super) fn locate(self, text: &str) -> String {
        let line = self.offset(text).map(|offset| 1 + text[..offset].matches('\n').count());
        let line = line.map(|line| format!("line {line}"));
        line.into_iter().chain(self.step.map(Into::into)).chain([self.reason]).join(": ")
    }

    fn offset(&self, text: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for key in &self.path {
            let found = match (key, value) {
                (Key::Name(name), DeValue::Table(table)) => table
                    .iter()
                    .find(|(key, _)| spelling(key.get_ref()) == *name)
                    .map(|(key, inner)| (key.span(), inner)),
                (Key::Index(index), DeValue::Array(list)) => {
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

impl From<Mistake> for Error {
    fn from(Mistake { step, reason, .. }: Mistake) -> Self {
        match step {
            Some(step) => Self::Step { step, reason },
            None => Self::Invalid(reason),
        }
    }
}

/// A key or word of a recipe, whatever its letter case and its separators.
pub(super) fn spelling(word: &str) -> String {
    word.trim().to_lowercase().replace(['-', ' '], "_")
}
