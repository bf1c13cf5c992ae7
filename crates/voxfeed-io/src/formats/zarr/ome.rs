//! OME-Zarr 0.4 and 0.5: a group whose attributes list an image's levels and place them in space.

use std::array::from_fn;

use serde_json::Value;

use super::{Node, array::ZarrArray, read_node};
use crate::{OpenOptions, Placement, axes::StoredAxes, store::Location, unit_ratio};

/// Opens the level that `options` ask for, and no other.
pub(super) fn open(
    group: &Location,
    attributes: &Value,
    options: &OpenOptions,
) -> Result<ZarrArray, String> {
    let image = &attributes.get("ome").unwrap_or(attributes)["multiscales"][0];
    let Some(levels) = image["datasets"].as_array().filter(|levels| !levels.is_empty()) else {
        return Err(
            "this is a Zarr group without OME multiscales; name an array or an image in it".into(),
        );
    };
    let number = options.level_of(levels.len())?;
    let path = levels[number]["path"].as_str().ok_or(format!("level {number} has no path"))?;
    let root = group.join(path);
    let Some(Node::Array(file, metadata)) = read_node(&root)? else {
        return Err(format!("level {number} is listed, but there is no array at {root}"));
    };

    let axes = image["axes"].as_array().map_or(&[][..], Vec::as_slice);
    let names: Option<Value> = (!axes.is_empty()).then(|| axes.iter().map(axis_name).collect());
    let mut array = ZarrArray::new(&root, file, metadata, names.as_ref(), options)?;

    let place = |level: &Value| placement([level, image], &array.stored);
    let (finest, this) = (place(&levels[0])?, place(&levels[number])?);
    if number > 0 && !transformations(&levels[number]).any(|step| step["type"] == "scale") {
        return Err(format!(
            "level {number} states no scale; OME-Zarr before 0.4 is not supported"
        ));
    }
    array.info.in_level_0 = this.relative_to(finest);
    let units = Vec::from_iter(axes.iter().map(|axis| axis["unit"].as_str()));
    let mut spatial = axes.iter().zip(&units).filter(|(axis, _)| axis["type"] == "space");
    let unit = spatial.find_map(|(_, unit)| *unit);
    // Each axis may have a unit of its own.
    let ratio = |own: &Option<&str>| own.zip(unit).and_then(|(own, unit)| unit_ratio(own, unit));
    let mut ratios = Vec::from_iter(units.iter().map(|own| ratio(own).unwrap_or(1.0)));
    ratios.resize(array.stored.rank(), 1.0);
    let [_, ratios @ ..] = array.stored.to_czyx(&ratios, 1.0);
    let converted = |values: [f64; 3]| from_fn(|axis| values[axis] * ratios[axis]);
    array.info.in_space = Some(Placement::upright(converted(this.step), converted(this.offset)));
    array.info.unit = unit.map(Into::into);
    array.info.levels = levels.len();
    array.info.format =
        if array.info.format == "Zarr v2" { "OME-Zarr (Zarr v2)" } else { "OME-Zarr (Zarr v3)" };
    Ok(array)
}

/// An axis's type counts for more than its name, which is free.
fn axis_name(axis: &Value) -> Value {
    match axis["type"].as_str() {
        Some("time") => "t".into(),
        Some("channel") => "c".into(),
        _ => axis.get("name").unwrap_or(axis).clone(),
    }
}

fn transformations(owner: &Value) -> impl Iterator<Item = &Value> {
    owner["coordinateTransformations"].as_array().into_iter().flatten()
}

/// Applies the transformations of a level, and then those of its image.
fn placement(owners: [&Value; 2], stored: &StoredAxes) -> Result<Placement, String> {
    let mut placement = Placement::IDENTITY;
    for step in owners.into_iter().flat_map(transformations) {
        let unsupported = || format!("the coordinate transformation {step} is not supported");
        let vector = |kind: &str, missing: f64| {
            let values: Vec<f64> = serde_json::from_value(step[kind].clone()).ok()?;
            let [_, zyx @ ..] = stored.to_czyx(&values, missing);
            (values.len() == stored.rank()).then_some(zyx)
        };
        match step["type"].as_str() {
            Some("identity") => {}
            Some("scale") => {
                let scale = vector("scale", 1.0)
                    .filter(|scale| !scale.contains(&0.0))
                    .ok_or_else(unsupported)?;
                placement.step = from_fn(|axis| placement.step[axis] * scale[axis]);
                placement.offset = from_fn(|axis| placement.offset[axis] * scale[axis]);
            }
            Some("translation") => {
                let shift = vector("translation", 0.0).ok_or_else(unsupported)?;
                placement.offset = from_fn(|axis| placement.offset[axis] + shift[axis]);
            }
            _ => return Err(unsupported()),
        }
    }
    Ok(placement)
}
