//! N5, with the pyramids of BigDataViewer, Paintera and the N5 Viewer.

mod bdv;
mod bdv_xml;
mod dataset;
mod node;
mod place;

use std::{io, path::Path, sync::Arc};

use walkdir::WalkDir;

use self::{dataset::N5Dataset, node::Node};
use super::{container, has_extension};
use crate::{Error, OpenOptions, Result, source::Source, store::Location};

/// How deep below a container's root its one array is looked for.
const MAX_DEPTH: usize = 8;

/// `None` if there is no N5 at `location`.
pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Option<Arc<dyn Source>>> {
    let node = Node::read(location)?;
    let is_root = node.attributes.get("n5").is_some();
    if let Some(dataset) = open_node(node, options)? {
        return Ok(Some(Arc::new(dataset)));
    }
    let is_named_so = |folder: &Path| has_extension(&folder.to_string_lossy(), &["n5"]);
    let root = match location.as_path() {
        Some(folder) if is_root || folder.ancestors().any(is_named_so) => folder,
        None if is_root => {
            let reason =
                "this is the root of an N5 container; add the path of an array to its name";
            return Err(Error::invalid_input(reason));
        }
        _ => return Ok(None),
    };
    let path = container::only_array(images_in(root))?;
    let path = path.ok_or_else(|| Error::unsupported("it holds no N5 dataset"))?;
    Ok(open_node(Node::read(&location.join(&path))?, options)?.map(|it| Arc::new(it) as _))
}

/// `None` for a group that is no pyramid.
fn open_node(node: Node, options: &OpenOptions) -> Result<Option<N5Dataset>> {
    if node.is_dataset() {
        // A level that is opened by its own path has its place from the pyramid around it.
        let number = node.location.name().strip_prefix('s').and_then(|it| it.parse().ok());
        let group = node.location.parent().filter(|_| number.is_some());
        let group = group.as_ref().map(Node::read).transpose()?;
        let mut dataset = N5Dataset::new(&node, options)?;
        let place = place::of_level(&node, group.as_ref().zip(number), &dataset.stored, options)?;
        (dataset.info.in_space, dataset.info.unit) = (place.in_space, place.unit);
        return Ok(Some(dataset));
    }
    if let Some(kind) = node.attributes.get("painteraData") {
        let mut dataset = open_pyramid(&node.child("data")?, options)?;
        dataset.iter_mut().for_each(|it| it.info.is_labels = kind["type"] == "label");
        return Ok(dataset);
    }
    match open_pyramid(&node, options)? {
        Some(dataset) => Ok(Some(dataset)),
        None => bdv::open(node, options),
    }
}

/// Opens a level of the group whose datasets are `s0`, `s1` and so on, if it is such a group.
fn open_pyramid(group: &Node, options: &OpenOptions) -> Result<Option<N5Dataset>> {
    let levels = node::count(|level| Ok(group.child(&format!("s{level}"))?.is_dataset()))?;
    if levels == 0 {
        return Ok(None);
    }
    let number = options.level_of(levels)?;
    let level = group.child(&format!("s{number}"))?;
    let mut dataset = N5Dataset::new(&level, options)?;
    let place = place::of_level(&level, Some((group, number)), &dataset.stored, options)?;
    let info = &mut dataset.info;
    info.in_level_0 = place.in_level_0.ok_or_else(|| {
        Error::unsupported(format!(
            "level {number} states neither downsamplingFactors nor a resolution"
        ))
    })?;
    (info.levels, info.in_space, info.unit) = (levels, place.in_space, place.unit);
    Ok(Some(dataset))
}

/// The paths of the datasets and pyramids in a local container.
fn images_in(root: &Path) -> impl Iterator<Item = Result<String>> {
    let walk = WalkDir::new(root).min_depth(1).max_depth(MAX_DEPTH).follow_links(true);
    let mut walk = walk.sort_by_file_name().into_iter().filter_entry(|it| it.file_type().is_dir());
    let mut next = move || {
        while let Some(folder) = walk.next().transpose().map_err(io::Error::from)? {
            let node = Node::read(&Location::local(folder.path()))?;
            if node.is_dataset()
                || node.attributes.get("painteraData").is_some()
                || node.child("s0")?.is_dataset()
            {
                walk.skip_current_dir();
                let path = folder.path().strip_prefix(root).unwrap_or(folder.path());
                return Ok(Some(path.display().to_string()));
            }
        }
        Ok(None)
    };
    std::iter::from_fn(move || next().transpose())
}
