//! Zarr v2 and v3, and OME-Zarr on top of them.

mod array;
pub(crate) mod attributes;
mod codecs;
mod levels;
mod ome;
mod shards;

use std::{path::Path, sync::Arc};

use serde_json::Value;

pub(crate) use self::ome::OmeImage;
use crate::{
    OpenOptions, json,
    source::Source,
    store::{Failure, Location, Span},
};

enum Node {
    /// The metadata's file and contents.
    Array(Location, Value),
    /// The attributes.
    Group(Value),
}

/// `None` if there is no Zarr metadata at `location`.
pub(super) fn open(
    location: &Location,
    options: &OpenOptions,
) -> Result<Option<Arc<dyn Source>>, String> {
    let array = match read_node(location)? {
        None => return Ok(None),
        Some(Node::Array(file, metadata)) => {
            array::ZarrArray::new(location, file, metadata, None, options)?
        }
        Some(Node::Group(attributes)) => ome::open(location, attributes, options)?,
    };
    Ok(Some(Arc::new(array)))
}

/// Whether `folder` is a Zarr array, and so holds nothing but that array.
pub(crate) fn is_array(folder: &Path) -> bool {
    matches!(read_node(&Location::Local(folder.into())), Ok(Some(Node::Array(..))))
}

/// The attributes of the group at `location`, where OME keeps its own, or `null` if there is no group.
fn read_group(location: &Location) -> Result<Value, String> {
    Ok(match read_node(location)? {
        Some(Node::Group(attributes)) => ome_part(attributes),
        _ => Value::Null,
    })
}

/// OME-Zarr 0.5 has its attributes under a key, and earlier versions among all others.
fn ome_part(mut attributes: Value) -> Value {
    attributes.get_mut("ome").map(Value::take).unwrap_or(attributes)
}

fn read_node(location: &Location) -> Result<Option<Node>, String> {
    // A bucket that cannot be listed answers 403 for the version that is not there, so that
    // error only counts if no other file is found.
    let mut forbidden = None;
    let mut read = |name: &str| match location.join(name).read(Span::Whole) {
        Ok(None) => Ok(None),
        Ok(Some(text)) => json::parse(&text)
            .map(Some)
            .map_err(|error| format!("its Zarr metadata in {name} is not valid: {error}")),
        Err(error @ Failure::Forbidden) => {
            forbidden.get_or_insert(format!("{name}: {error}"));
            Ok(None)
        }
        Err(error) => Err(format!("{name}: {error}")),
    };

    if let Some(mut node) = read("zarr.json")? {
        if !node.is_object() {
            return Err("its Zarr metadata in zarr.json is not an object".into());
        }
        return Ok(Some(match node["node_type"] == "group" {
            true => Node::Group(node["attributes"].take()),
            false => Node::Array(location.join("zarr.json"), node),
        }));
    }
    Ok(Some(match (read(".zarray")?, read(".zattrs")?) {
        (Some(Value::Object(mut array)), attributes) => {
            array.extend(attributes.map(|attributes| ("attributes".into(), attributes)));
            Node::Array(location.join(".zarray"), array.into())
        }
        (Some(_), _) => return Err("its Zarr metadata in .zarray is not an object".into()),
        (None, Some(attributes)) => Node::Group(attributes),
        (None, None) if read(".zgroup")?.is_some() => Node::Group(Value::Null),
        (None, None) => return forbidden.map_or(Ok(None), Err),
    }))
}
