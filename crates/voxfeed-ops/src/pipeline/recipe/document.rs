//! Parsing the TOML of a recipe or a saved plan, so that each error names its file and line.

use std::{fs, path::Path};

use toml::Table;
use voxfeed_io::ErrorKind;

use crate::{
    Error, Result,
    pipeline::settings::{RecipeTable, SettingError},
};

/// What `read` makes of the TOML in `text`. A text that breaks the format's rules has the kind
/// `malformed`, which depends on whether people or programs write it.
pub(super) fn read_document<T>(
    text: &str,
    malformed: ErrorKind,
    read: impl FnOnce(&mut RecipeTable) -> Result<T, SettingError>,
) -> voxfeed_io::Result<T> {
    let table = text.parse::<Table>();
    let table =
        table.map_err(|error| voxfeed_io::Error::new(malformed, error.to_string().trim_end()))?;
    RecipeTable::new(table.into()).and_then(|mut top| read(&mut top)).map_err(|error| {
        let kind = if error.kind() == ErrorKind::InvalidInput { malformed } else { error.kind() };
        voxfeed_io::Error::new(kind, error.locate(text))
    })
}

/// What `read` makes of the text of a file. Any error has the `path`.
pub(super) fn read_file<T>(
    path: &Path,
    read: impl FnOnce(&str) -> voxfeed_io::Result<T>,
) -> Result<T> {
    let text = fs::read_to_string(path).map_err(voxfeed_io::Error::from);
    Ok(text.and_then(|text| read(&text)).map_err(|error| error.at(path.display()))?)
}

/// The error of a text that came from no file. `what` stands in place of a path.
pub(super) fn in_text(what: &str, error: &voxfeed_io::Error) -> Error {
    Error::new(error.kind(), format!("{what}: {error}"))
}
