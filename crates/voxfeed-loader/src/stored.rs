//! Small JSON files with a version, which are replaced whole or not at all.

use std::{fs, path::Path};

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use voxfeed_io::OutputFile;

use crate::{Error, Result};

/// A format's version. Reading refuses any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version<const NUMBER: u32>;

impl<const NUMBER: u32> Serialize for Version<NUMBER> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(NUMBER)
    }
}

impl<'de, const NUMBER: u32> Deserialize<'de> for Version<NUMBER> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            found if found == NUMBER => Ok(Self),
            found => Err(serde::de::Error::custom(format!(
                "it has version {found}, and this release of voxfeed reads version {NUMBER}"
            ))),
        }
    }
}

pub(crate) fn save(value: &impl Serialize, path: &Path) -> Result<()> {
    let text = serde_json::to_string(value).map_err(|cause| Error::file(path, cause))?;
    Ok(OutputFile::save(path, text + "\n")?)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    let text = fs::read_to_string(path).map_err(|cause| Error::file(path, cause))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| Error::file(path, format!("cannot read it as {what}: {cause}")))
}
