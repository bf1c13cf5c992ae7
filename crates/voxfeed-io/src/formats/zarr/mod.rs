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
    Error, ErrorKind, OpenOptions, Result, json,
    source::Source,
    store::{Location, Span},
};

enum ZarrNode {
    /// The metadata.
    Array(Value),
    /// The attributes.
    Group(Value),
}

/// `None` if there is no Zarr metadata at `location`.
pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Option<Arc<dyn Source>>> {
    let array = match read_node(location)? {
        None => return Ok(None),
        Some(ZarrNode::Array(metadata)) => {
            array::ZarrArray::new(location, metadata, None, options)?.0
        }
        Some(ZarrNode::Group(attributes)) => ome::open(location, attributes, options)?,
    };
    Ok(Some(Arc::new(array)))
}

/// Whether `folder` is a Zarr array, and so holds nothing but that array.
pub(crate) fn is_array(folder: &Path) -> bool {
    matches!(read_node(&Location::local(folder)), Ok(Some(ZarrNode::Array(..))))
}

/// Whether `location` is an array or an OME-Zarr image, and not a plain group.
pub(super) fn is_image(location: &Location) -> Result<bool> {
    Ok(match read_node(location)? {
        Some(ZarrNode::Group(attributes)) => {
            let ome = ome_part(attributes);
            ome.get("multiscales").is_some() || ome::is_collection(&ome)
        }
        node => node.is_some(),
    })
}

/// The attributes of the group at `location`, where OME keeps its own, or `null` if there is no group.
fn read_group(location: &Location) -> Result<Value> {
    Ok(match read_node(location)? {
        Some(ZarrNode::Group(attributes)) => ome_part(attributes),
        _ => Value::Null,
    })
}

/// OME-Zarr 0.5 has its attributes under a key, and earlier versions among all others.
fn ome_part(mut attributes: Value) -> Value {
    attributes.get_mut("ome").map(Value::take).unwrap_or(attributes)
}

fn read_node(location: &Location) -> Result<Option<ZarrNode>> {
    // A bucket that cannot be listed answers 403 for the version that is not there, so that
    // error only counts if no other file is found.
    let mut forbidden = None;
    let mut read = |name: &str| match location.join(name).read(Span::Whole) {
        Ok(None) => Ok(None),
        Ok(Some(text)) => json::parse(&text.bytes).map(Some).map_err(|error| {
            Error::caused_by(ErrorKind::Corrupt, error)
                .context(format!("its Zarr metadata in {name} is not valid"))
        }),
        Err(error) if error.kind() == ErrorKind::Forbidden && location.is_remote() => {
            forbidden.get_or_insert(error.context(name));
            Ok(None)
        }
        Err(error) => Err(error.context(name)),
    };

    if let Some(mut node) = read("zarr.json")? {
        if !node.is_object() {
            return Err(Error::corrupt("its Zarr metadata in zarr.json is not an object"));
        }
        return Ok(Some(match node["node_type"] == "group" {
            true => ZarrNode::Group(node["attributes"].take()),
            false => ZarrNode::Array(node),
        }));
    }
    Ok(Some(match (read(".zarray")?, read(".zattrs")?) {
        (Some(Value::Object(mut array)), attributes) => {
            array.extend(attributes.map(|attributes| ("attributes".into(), attributes)));
            ZarrNode::Array(array.into())
        }
        (Some(_), _) => {
            return Err(Error::corrupt("its Zarr metadata in .zarray is not an object"));
        }
        (None, Some(attributes)) => ZarrNode::Group(attributes),
        (None, None) if read(".zgroup")?.is_some() => ZarrNode::Group(Value::Null),
        (None, None) => return forbidden.map_or(Ok(None), Err),
    }))
}
