//! A Zarr array or an OME-Zarr image in a zip archive.

use std::{collections::BTreeSet, sync::Arc};

use super::{container, dicom, zarr};
use crate::{Error, OpenOptions, Result, source::Source, store::Location};

pub(super) const EXTENSIONS: [&str; 1] = ["zip"];
const METADATA_FILES: [&str; 3] = ["zarr.json", ".zarray", ".zattrs"];

pub(super) fn open(file: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let (root, wanted) = (file.as_archive()?, container::inner_path(options));
    let path = match container::only_array(images_within(&root, wanted))? {
        Some(path) => path,
        None if wanted.is_empty() => {
            let refusal = dicom::refusal(&root);
            return Err(refusal.unwrap_or_else(|| Error::unsupported("it holds no Zarr array")));
        }
        None if root.archived_paths().any(|path| is_within(path, wanted)) => wanted.into(),
        None => {
            let known = container::listed(images_within(&root, "").map_while(Result::ok));
            return Err(Error::not_found(format!(
                "the archive holds nothing at this path; it has {known}"
            )));
        }
    };
    super::open(&root.join(&path), &OpenOptions { inner_path: None, ..options.clone() })
}

/// The paths of the arrays and images at or below `folder`, without the levels and labels of those images.
fn images_within(root: &Location, folder: &str) -> impl Iterator<Item = Result<String>> {
    let files = root.archived_paths().map(|path| path.rsplit_once('/').unwrap_or(("", path)));
    let nodes =
        files.filter(|(node, name)| METADATA_FILES.contains(name) && is_within(node, folder));
    // In this order, a group comes before all that it holds.
    let (nodes, mut found) = (BTreeSet::from_iter(nodes.map(|(node, _)| node)), Vec::new());
    let is_alone = nodes.len() == 1;
    nodes.into_iter().filter_map(move |node| {
        if found.iter().any(|&image| is_within(node, image)) {
            return None;
        }
        let is_image = if is_alone { Ok(true) } else { zarr::is_image(&root.join(node)) };
        found.extend(is_image.as_ref().is_ok_and(|&it| it).then_some(node));
        is_image.map(|it| it.then(|| node.into())).transpose()
    })
}

fn is_within(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    rest.is_some_and(|rest| folder.is_empty() || rest.is_empty() || rest.starts_with('/'))
}
