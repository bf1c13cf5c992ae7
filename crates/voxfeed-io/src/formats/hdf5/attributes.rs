//! What a dataset's attributes say, in the conventions of CREMI, ilastik and netCDF.

use hdf5_reader::Dataset;

use super::data_type;
use crate::{ArrayInfo, DataType, Placement, array::axes::StoredAxes, json};

/// The names of all axes, from ilastik's `axistags` or h5py's labels of dimensions, or else none.
pub(super) fn axis_names(dataset: &Dataset) -> Vec<String> {
    let tags = || -> Option<Vec<String>> {
        let tags = dataset.attribute("axistags").ok()?.read_string().ok()?;
        let tags = json::parse(tags.as_bytes()).ok()?;
        tags["axes"].as_array()?.iter().map(|axis| Some(axis["key"].as_str()?.into())).collect()
    };
    let labels = || dataset.attribute("DIMENSION_LABELS").ok()?.read_strings().ok();
    tags().or_else(labels).filter(|names| names.len() == dataset.ndim()).unwrap_or_default()
}

pub(super) fn describe(dataset: &Dataset, stored: &StoredAxes, info: &mut ArrayInfo) {
    let floats = |name| numbers(dataset, name, DataType::float_of);
    let is_size = |sides: &[f64; 3]| sides.iter().all(|side| side.is_normal() && *side > 0.0);
    // ilastik's sides are ZYX whatever the order of the axes, and three even for an image.
    let ilastik = floats("element_size_um").and_then(|sides| match sides[..] {
        [.., z, y, x] if info.axes.spatial_rank() == 3 => Some([z, y, x]),
        [.., y, x] if info.axes.spatial_rank() == 2 => Some([1.0, y, x]),
        _ => None,
    });
    let along_axes = |name, missing| stored.spatial(&floats(name)?, missing);
    let offset = along_axes("offset", 0.0).filter(|it| it.iter().all(|at| at.is_finite()));
    let ilastik =
        ilastik.filter(is_size).map(|sides| (Placement::upright(sides, [0.0; 3]), "um".into()));
    let cremi = along_axes("resolution", 1.0).filter(is_size).map(|sides| {
        let units =
            |name| stored.spatial_units(&dataset.attribute(name).ok()?.read_strings().ok()?);
        let (ratios, unit) =
            units("units").or_else(|| units("unit")).unwrap_or((Placement::IDENTITY, "nm".into()));
        (ratios.of_frame(Placement::upright(sides, offset.unwrap_or_default())), unit)
    });
    let is_shifted = offset.is_some_and(|offset| offset != [0.0; 3]);
    if is_shifted && cremi.is_none() {
        tracing::warn!("{}: its offset is not used, since it has no resolution", info.location);
    }
    // Only ilastik's size always has a unit, and only CREMI's goes with an offset.
    (info.in_space, info.unit) =
        if is_shifted { cremi.or(ilastik) } else { ilastik.or(cremi) }.unzip();

    let nodata = ["_FillValue", "missing_value"]
        .into_iter()
        .find_map(|name| numbers(dataset, name, DataType::json_of));
    if let Some([nodata]) = nodata.as_deref() {
        info.nodata = info.data_type.voxel_of_json(nodata);
    }
}

/// The numbers of an attribute, each as `convert` makes it from its type and its bytes.
fn numbers<T>(dataset: &Dataset, name: &str, convert: fn(DataType, &[u8]) -> T) -> Option<Vec<T>> {
    let attribute = dataset.attribute(name).ok()?;
    let (data_type, big_endian) = data_type::of(&attribute.datatype)?;
    let numbers = attribute.raw_data.chunks_exact(data_type.size());
    Some(
        numbers
            .map(|number| convert(data_type, &data_type::little_endian(number, big_endian)))
            .collect(),
    )
}
