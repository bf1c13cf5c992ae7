//! Where an N5 dataset lies. The format has no fields for that, so each tool has its own attributes.

use std::array::from_fn;

use super::{bdv, bdv_xml::BdvXml, node::Node};
use crate::{OpenOptions, Placement, Result, array::axes::StoredAxes};

pub(super) struct LevelPlace {
    /// `None` for a coarser level that does not say.
    pub in_level_0: Option<Placement>,
    pub in_space: Option<Placement>,
    pub unit: Option<String>,
}

/// The place of `level`. `pyramid` is the group that holds it and its number there, if it has one.
pub(super) fn of_level(
    level: &Node,
    pyramid: Option<(&Node, usize)>,
    stored: &StoredAxes,
    options: &OpenOptions,
) -> Result<LevelPlace> {
    let own = stated(&[level], stored);
    let Some((group, number)) = pyramid else {
        let (in_space, unit) = own.unzip();
        return Ok(LevelPlace {
            in_level_0: Some(Placement::IDENTITY),
            in_space,
            unit: unit.flatten(),
        });
    };
    let setup = bdv::setup_of(&group.location).as_ref().map(Node::read).transpose()?;
    let first = if number == 0 { level.clone() } else { group.child("s0")? };
    let mut finest = stated(&[&first, group], stored);
    if let Some(setup) = &setup {
        // Only the XML file knows the unit of BigDataViewer's resolution.
        let in_xml = BdvXml::of_setup(&setup.location)?
            .and_then(|xml| xml.voxel_size(&setup.location))
            .and_then(|(sides, unit)| {
                Some((Placement::upright(sizes(&sides, stored)?, [0.0; 3]), Some(unit)))
            });
        finest = in_xml.or(finest.map(|(place, _)| (place, None)));
    }

    let factors = |node: &Node, pointer: &str| sizes(&node.reversed(pointer)?, stored);
    let listed = |node| {
        ["downsamplingFactors", "scales"]
            .iter()
            .find_map(|key| factors(node, &format!("/{key}/{number}")))
    };
    let factors = factors(level, "/downsamplingFactors")
        .or_else(|| listed(group))
        .or_else(|| listed(setup.as_ref()?));
    let by_factors = factors.map(|step| {
        let first =
            |axis: usize| if options.strided_levels { 0.0 } else { (step[axis] - 1.0) / 2.0 };
        Placement::upright(step, from_fn(first))
    });
    // A level may repeat the resolution of level 0, which its factors then multiply.
    let by_itself =
        own.as_ref().zip(finest.as_ref()).map(|(own, finest)| own.0.relative_to(finest.0));
    let by_itself = by_itself.filter(|place| place.step != [1.0; 3]);
    let has_transform = level.attributes.get("transform").is_some();
    let in_level_0 = match number {
        0 => by_factors.or(Some(Placement::IDENTITY)),
        _ if has_transform => by_itself.or(by_factors),
        _ => by_factors.or(by_itself),
    };
    let in_space =
        finest.zip(in_level_0).map(|((finest, unit), level)| (finest.of_frame(level), unit));
    let (in_space, unit) = in_space.or(own).unzip();
    Ok(LevelPlace { in_level_0, in_space, unit: unit.flatten() })
}

/// The place and the unit that the attributes of `nodes` state. The first node that has an attribute counts.
fn stated(nodes: &[&Node], stored: &StoredAxes) -> Option<(Placement, Option<String>)> {
    let list = |pointer: &str| nodes.iter().find_map(|node| node.reversed::<f64>(pointer));
    let units = |pointer: &str| {
        let one = |node: &Node| Some(vec![node.attributes.pointer(pointer)?.as_str()?.into()]);
        nodes.iter().find_map(|node| node.reversed(pointer).or_else(|| one(node)))
    };
    let (sides, offset, units) = if let Some(node) =
        nodes.iter().find(|node| node.of_transform::<f64>("scale").is_some())
    {
        (node.of_transform("scale")?, node.of_transform("translate"), node.of_transform("units"))
    } else if let Some(sides) =
        list("/pixelResolution/dimensions").or_else(|| list("/pixelResolution"))
    {
        (sides, list("/offset"), units("/pixelResolution/unit"))
    } else {
        // Paintera and Neuroglancer take a resolution without a unit in nanometres.
        let units = units("/units").or_else(|| units("/unit"));
        (list("/resolution")?, list("/offset"), units.or(Some(vec!["nm".into()])))
    };
    let offset = offset.and_then(|offset| stored.spatial(&offset, 0.0));
    let place = Placement::upright(sizes(&sides, stored)?, offset.unwrap_or_default());
    let (ratios, unit) = units.and_then(|units| stored.spatial_units(&units)).unzip();
    Some((ratios.map_or(place, |ratios| ratios.of_frame(place)), unit))
}

/// The ZYX entries of a list of sides or factors, if all are positive.
fn sizes(list: &[f64], stored: &StoredAxes) -> Option<[f64; 3]> {
    stored
        .spatial(list, 1.0)
        .filter(|sides| sides.iter().all(|side| side.is_normal() && *side > 0.0))
}
