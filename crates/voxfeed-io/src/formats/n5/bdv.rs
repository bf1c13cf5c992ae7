//! BigDataViewer's layout: a pyramid at `setupS/timepointT`, and an XML file beside the container.

use roxmltree::Document;

use super::{
    dataset::N5Dataset,
    node::{self, Node},
    open_pyramid,
};
use crate::{OpenOptions, Result, store::Location};

/// Opens a container or one of its setups. The setups are the series.
pub(super) fn open(node: Node, options: &OpenOptions) -> Result<Option<N5Dataset>> {
    let has_pyramid =
        |group: &Node, path: String| Ok(group.child(&format!("{path}/s0"))?.is_dataset());
    let setups = node::count(|setup| has_pyramid(&node, format!("setup{setup}/timepoint0")))?;
    let setup = match setups {
        0 => node,
        _ => node.child(&format!("setup{}", options.series_of(setups)?))?,
    };
    let time_points = node::count(|time| has_pyramid(&setup, format!("timepoint{time}")))?;
    if time_points == 0 {
        return Ok(None);
    }
    let group = setup.child(&format!("timepoint{}", options.time_of(time_points)?))?;
    let mut dataset = open_pyramid(&group, &OpenOptions { time: None, ..options.clone() })?;
    dataset
        .iter_mut()
        .for_each(|it| (it.info.series, it.info.time_points) = (setups.max(1), time_points));
    Ok(dataset)
}

/// The setup that holds the pyramid `group`, if that is one of its time points.
pub(super) fn setup_of(group: &Location) -> Option<Location> {
    group
        .parent()
        .filter(|setup| group.name().starts_with("timepoint") && setup.name().starts_with("setup"))
}

/// The sides of a voxel from z to x, and their unit, if an XML file with the container's name has them.
pub(super) fn voxel_size(setup: &Location) -> Result<Option<(Vec<f64>, String)>> {
    let file = setup.parent().and_then(|container| {
        Some(container.parent()?.join(&format!("{}.xml", container.name().rsplit_once('.')?.0)))
    });
    let Some(text) = file.as_ref().map(node::read_if_there).transpose()?.flatten() else {
        return Ok(None);
    };
    let id = setup.name().trim_start_matches("setup").parse::<u64>().ok();
    Ok(id.and_then(|id| voxel_size_in(&String::from_utf8_lossy(&text), id)))
}

fn voxel_size_in(xml: &str, setup: u64) -> Option<(Vec<f64>, String)> {
    fn child<'a, 'x>(node: roxmltree::Node<'a, 'x>, name: &str) -> Option<roxmltree::Node<'a, 'x>> {
        node.children().find(|child| child.has_tag_name(name))
    }
    let text = |node, name| Some(child(node, name)?.text()?.trim());

    let document = Document::parse(xml).ok()?;
    let mut setups = document.descendants().filter(|node| node.has_tag_name("ViewSetup"));
    let setup =
        setups.find(|&node| text(node, "id").and_then(|id| id.parse().ok()) == Some(setup))?;
    let size = child(setup, "voxelSize")?;
    let sides = text(size, "size")?.split_whitespace().rev().map(|side| side.parse().ok());
    Some((sides.collect::<Option<_>>()?, text(size, "unit")?.into()))
}
