use toml::{Table, Value};

use super::{Setting, SettingError, spelling};

/// A table of a recipe, whose keys are taken out one by one.
#[derive(Debug)]
pub struct RecipeTable(Table);

impl RecipeTable {
    /// Refuses a value that is no table, or has a key that is spelt in two ways.
    pub(in crate::pipeline) fn new(value: Value) -> Result<Self, SettingError> {
        let Value::Table(typed) = value else {
            return Err(SettingError::new(format!("{value} is not a table")));
        };
        let mut table = Table::new();
        for (key, value) in typed {
            if table.insert(spelling(&key), value).is_some() {
                return Err(SettingError::of_key(
                    &spelling(&key),
                    format!("`{key}` is spelt in two ways"),
                ));
            }
        }
        Ok(Self(table))
    }

    /// Refuses any key that is left and not `known`, calling it a `kind` of thing.
    pub(in crate::pipeline) fn allow(
        &self,
        kind: &str,
        known: &[&str],
    ) -> Result<(), SettingError> {
        match self.0.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(SettingError::unknown(key, kind, key, known)),
            None => Ok(()),
        }
    }

    pub(in crate::pipeline) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Gives `key` the `word`, unless it has a value.
    pub(in crate::pipeline) fn imply(&mut self, key: &str, word: &str) {
        self.0.entry(key).or_insert_with(|| word.into());
    }

    /// The setting at `key`, if there is one.
    ///
    /// # Errors
    ///
    /// If the value is not a `T`.
    pub fn optional<T: Setting>(&mut self, key: &str) -> Result<Option<T>, SettingError> {
        let setting = self.0.remove(key).map(|value| T::read(&value)).transpose();
        setting.map_err(|reason| SettingError::of_key(key, format!("{key} {reason}")))
    }

    /// The setting at `key`.
    ///
    /// # Errors
    ///
    /// If there is none, or the value is not a `T`.
    pub fn required<T: Setting>(&mut self, key: &str) -> Result<T, SettingError> {
        self.optional(key)?
            .ok_or_else(|| SettingError::new(format!("it needs `{key}`: {}", T::kind())))
    }

    /// Reads each entry of the list at `key`. A single value is a list of one.
    pub(in crate::pipeline) fn list<T>(
        &mut self,
        key: &str,
        mut read: impl FnMut(Value) -> Result<T, SettingError>,
    ) -> Result<Vec<T>, SettingError> {
        let values = match self.0.remove(key) {
            Some(Value::Array(values)) => values,
            single => Vec::from_iter(single),
        };
        let entry = |(index, value)| read(value).map_err(|error| error.within(key, index));
        values.into_iter().enumerate().map(entry).collect()
    }
}
