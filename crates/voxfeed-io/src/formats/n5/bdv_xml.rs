//! The XML file that BigDataViewer keeps beside a container, under the same name.

use roxmltree::{Document, Node};

use super::{
    bdv::{SETUP, number_in},
    node::{MAX_COUNT, read_if_there},
};
use crate::{Result, store::Location};

pub(super) struct BdvXml {
    setups: Vec<Setup>,
    time_points: Option<Vec<u64>>,
}

struct Setup {
    id: u64,
    /// The sides of a voxel from z to x, and their unit.
    voxel_size: Option<(Vec<f64>, String)>,
}

impl BdvXml {
    /// `None` if there is no such file, or it is not BigDataViewer's.
    pub fn of_container(container: &Location) -> Result<Option<Self>> {
        let name = container.name();
        let file = name
            .strip_suffix(".n5")
            .zip(container.parent())
            .map(|(stem, folder)| folder.join(&format!("{stem}.xml")));
        let text = file.as_ref().map(read_if_there).transpose()?.flatten();
        Ok(text.and_then(|text| Self::parse(&String::from_utf8_lossy(&text))))
    }

    pub fn of_setup(setup: &Location) -> Result<Option<Self>> {
        setup.parent().map_or(Ok(None), |container| Self::of_container(&container))
    }

    fn parse(xml: &str) -> Option<Self> {
        let document = Document::parse(xml).ok()?;
        let named = |name| document.descendants().filter(move |node| node.has_tag_name(name));
        let setup = |node| {
            Some(Setup { id: text(node, "id")?.parse().ok()?, voxel_size: voxel_size(node) })
        };
        let setups = Vec::from_iter(named("ViewSetup").filter_map(setup));
        (!setups.is_empty())
            .then(|| Self { setups, time_points: named("Timepoints").find_map(time_points) })
    }

    pub fn setups(&self) -> Vec<u64> {
        self.setups.iter().map(|setup| setup.id).collect()
    }

    pub fn time_points(self) -> Option<Vec<u64>> {
        self.time_points
    }

    /// The sides of a voxel of `setup` from z to x, and their unit.
    pub fn voxel_size(self, setup: &Location) -> Option<(Vec<f64>, String)> {
        let id = number_in(&setup.name(), SETUP)?;
        self.setups.into_iter().find(|setup| setup.id == id)?.voxel_size
    }
}

fn child<'a, 'x>(node: Node<'a, 'x>, name: &str) -> Option<Node<'a, 'x>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    Some(child(node, name)?.text()?.trim())
}

fn voxel_size(setup: Node) -> Option<(Vec<f64>, String)> {
    let size = child(setup, "voxelSize")?;
    let sides = text(size, "size")?.split_whitespace().rev().map(|side| side.parse().ok());
    Some((sides.collect::<Option<_>>()?, text(size, "unit")?.into()))
}

/// They are given as a range, as a list of ids, or as a pattern such as `0, 5-20:5`.
fn time_points(node: Node) -> Option<Vec<u64>> {
    let ids = || node.children().filter(|id| id.has_tag_name("id")).filter_map(|id| id.text());
    let pattern = match node.attribute("type")? {
        "range" => format!("{}-{}", text(node, "first")?, text(node, "last")?),
        "list" => Vec::from_iter(ids()).join(","),
        _ => text(node, "integerpattern")?.into(),
    };
    let range = |item: &str| {
        let (ends, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = ends.split_once('-').unwrap_or((ends, ends));
        let [first, last, step] = [first, last, step].map(|it| it.trim().parse::<u32>().ok());
        Some((first?..=last?).step_by(step.filter(|&it| it > 0)? as usize).map(u64::from))
    };
    let ranges: Vec<_> = pattern.split(',').map(range).collect::<Option<_>>()?;
    Some(ranges.into_iter().flatten().take(MAX_COUNT).collect())
}
