//! Small JSON files with a version, which are replaced whole or not at all.

use std::{fs, ops::RangeInclusive, path::Path};

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use voxfeed_io::{ErrorKind, OutputFile};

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
            found => Err(serde::de::Error::custom(other_version(found, NUMBER..=NUMBER))),
        }
    }
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

pub(crate) fn save(value: &impl Serialize, path: &Path) -> Result<()> {
    let text = serde_json::to_string(value).map_err(|cause| {
        Error::file(path, voxfeed_io::Error::caused_by(ErrorKind::Other, cause))
    })?;
    Ok(OutputFile::save(path, text + "\n")?)
}

/// Reads a file whose version is from 1 to `latest`. `what` names its format in errors.
pub(crate) fn load<T: DeserializeOwned>(path: &Path, what: &str, latest: u32) -> Result<T> {
    let text = fs::read_to_string(path).map_err(|cause| Error::file(path, cause))?;
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |cause| {
        let reason = voxfeed_io::Error::caused_by(ErrorKind::Corrupt, cause);
        Error::file(path, reason.context(format!("cannot read it as {what}")))
    };
    // The version comes first, because a newer file need not have our fields.
    let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
    if !(1..=latest).contains(&version) {
        let reason = other_version(version, 1..=latest);
        return Err(Error::file(path, voxfeed_io::Error::unsupported(reason)));
    }
    serde_json::from_str(text).map_err(damaged)
}

fn other_version(found: u32, known: RangeInclusive<u32>) -> String {
    let known = match known.into_inner() {
        (only, last) if only == last => format!("version {only}"),
        (first, last) => format!("versions {first} to {last}"),
    };
    format!("it has version {found}, and this release of voxfeed reads {known}")
}
