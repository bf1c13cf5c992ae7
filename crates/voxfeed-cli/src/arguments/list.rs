use std::{fmt::Display, ops::Deref, str::FromStr};

/// Comma-separated values in one argument, such as `-4,0,12`.
#[derive(Clone, Debug)]
pub struct List<T>(Vec<T>);

impl<T: FromStr<Err: Display>> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let value = |item: &str| item.trim().parse().map_err(|error| format!("{item:?}: {error}"));
        text.split(',').map(value).collect::<Result<_, _>>().map(Self)
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}
