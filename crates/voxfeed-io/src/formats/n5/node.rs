use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Error, ErrorKind, Result, json,
    store::{Location, Span},
};

pub(super) const ATTRIBUTES: &str = "attributes.json";
/// More levels, time points or setups than any microscope writes.
pub(super) const MAX_COUNT: usize = 1 << 20;

/// A group or a dataset.
#[derive(Clone)]
pub(super) struct Node {
    pub location: Location,
    /// `null` for a group without attributes, and for one that does not exist.
    pub attributes: Value,
}

impl Node {
    pub fn read(location: &Location) -> Result<Self> {
        let attributes = match read_if_there(&location.join(ATTRIBUTES))? {
            None => Value::Null,
            Some(text) => json::parse(&text).map_err(|error| {
                Error::caused_by(ErrorKind::Corrupt, error)
                    .context(format!("the {ATTRIBUTES} of {} is not valid", location.name()))
            })?,
        };
        Ok(Self { location: location.clone(), attributes })
    }

    pub fn child(&self, path: &str) -> Result<Self> {
        Self::read(&self.location.join(path))
    }

    pub fn is_dataset(&self) -> bool {
        self.attributes.get("dimensions").is_some()
    }

    /// The list at a JSON `pointer`, from the slowest axis to the fastest. N5 lists axes the other way.
    pub fn reversed<T: DeserializeOwned>(&self, pointer: &str) -> Option<Vec<T>> {
        let mut list: Vec<T> =
            serde_json::from_value(self.attributes.pointer(pointer)?.clone()).ok()?;
        list.reverse();
        Some(list)
    }

    /// A list in COSEM's `transform`, from the slowest axis to the fastest.
    pub fn of_transform<T: DeserializeOwned>(&self, key: &str) -> Option<Vec<T>> {
        let mut list = self.reversed(&format!("/transform/{key}"))?;
        // Unlike N5's own lists, it has the slowest axis first, unless its ordering is Fortran's.
        if self.attributes["transform"]["ordering"] != "F" {
            list.reverse();
        }
        Some(list)
    }
}

/// The bytes of a file that need not exist.
pub(super) fn read_if_there(file: &Location) -> Result<Option<bytes::Bytes>> {
    match file.read(Span::Whole) {
        Ok(part) => Ok(part.map(|part| part.bytes)),
        // A bucket that cannot be listed answers 403 for a file that is not there.
        Err(error) if error.kind() == ErrorKind::Forbidden && file.is_remote() => Ok(None),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.context(file.name())),
    }
}

/// How many of the groups 0, 1, 2 and so on exist. A URL cannot be listed, so this doubles and then bisects.
pub(super) fn count(exists: impl Fn(usize) -> Result<bool>) -> Result<usize> {
    // At least `least` exist, and at most `most`.
    let (mut least, mut most) = (0, 0);
    while most < MAX_COUNT && exists(most)? {
        (least, most) = (most + 1, 2 * most + 1);
    }
    while least < most {
        let middle = least.midpoint(most);
        (least, most) = if exists(middle)? { (middle + 1, most) } else { (least, middle) };
    }
    Ok(least)
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_count_is_found() {
        for count in 0..70 {
            assert_eq!(super::count(|number| Ok(number < count)).unwrap(), count);
        }
    }
}
