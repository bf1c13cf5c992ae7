//! BigDataViewer's layout: a pyramid at `setupS/timepointT`. The numbers may have gaps.

use itertools::Itertools;

use super::{
    bdv_xml::BdvXml,
    dataset::N5Dataset,
    node::{self, Node},
    open_pyramid,
};
use crate::{Error, OpenOptions, Result, store::Location};

pub(super) const SETUP: &str = "setup";
const TIME_POINT: &str = "timepoint";

/// Opens a container or one of its setups. The setups are the series.
pub(super) fn open(node: Node, options: &OpenOptions) -> Result<Option<N5Dataset>> {
    let (setup, series) = if node.location.name().starts_with(SETUP) {
        (node, 1)
    } else {
        let in_xml = || Ok(BdvXml::of_container(&node.location)?.map(|xml| xml.setups()));
        let setups = children(&node, SETUP, in_xml, "timepoint0/s0")?;
        if setups.is_empty() {
            return Ok(None);
        }
        (node.child(&setups[options.series_of(setups.len())?])?, setups.len())
    };
    let in_xml = || Ok(BdvXml::of_setup(&setup.location)?.and_then(|xml| xml.time_points()));
    let times = children(&setup, TIME_POINT, in_xml, "s0")?;
    if times.is_empty() {
        return Ok(None);
    }
    let group = setup.child(&times[options.time_of(times.len())?])?;
    let dataset = open_pyramid(&group, &OpenOptions { time: None, ..options.clone() })?;
    let mut dataset = dataset
        .ok_or_else(|| Error::not_found(format!("there is no array at {}/s0", group.location)))?;
    (dataset.info.series, dataset.info.time_points) = (series, times.len());
    Ok(Some(dataset))
}

/// The names in `group` that are `prefix` and a number, in order.
///
/// A URL cannot be listed. There the XML file has the numbers, or else they count from 0 as far as each has a `dataset`.
fn children(
    group: &Node,
    prefix: &str,
    in_xml: impl FnOnce() -> Result<Option<Vec<u64>>>,
    dataset: &str,
) -> Result<Vec<String>> {
    if let Some(folder) = group.location.as_path() {
        let names: Vec<_> =
            folder.read_dir()?.map_ok(|it| it.file_name().display().to_string()).try_collect()?;
        let numbered = names.into_iter().filter_map(|name| Some((number_in(&name, prefix)?, name)));
        return Ok(numbered.sorted().map(|(_, name)| name).collect());
    }
    let exists = |number| Ok(group.child(&format!("{prefix}{number}/{dataset}"))?.is_dataset());
    let numbers = match in_xml()? {
        Some(numbers) => numbers,
        None => (0..node::count(exists)? as u64).collect(),
    };
    Ok(numbers.into_iter().sorted().dedup().map(|number| format!("{prefix}{number}")).collect())
}

pub(super) fn number_in(name: &str, prefix: &str) -> Option<u64> {
    name.strip_prefix(prefix)?.parse().ok()
}

/// The setup that holds the pyramid `group`, if that is one of its time points.
pub(super) fn setup_of(group: &Location) -> Option<Location> {
    number_in(&group.name(), TIME_POINT)?;
    group.parent().filter(|setup| number_in(&setup.name(), SETUP).is_some())
}
