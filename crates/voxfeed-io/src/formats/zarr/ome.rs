//! OME-Zarr 0.4 and 0.5: a group whose attributes list an image's levels and place them in space.

use std::{array::from_fn, sync::Arc};

use serde_json::{Value, json};

use super::{ZarrNode, array::ZarrArray, levels, ome_part, read_group, read_node};
use crate::{
    ArrayInfo, Error, OpenOptions, Placement, Result, StatedPlacement,
    array::{axis_ratios, extra_metadata::StoredPlacement},
    store::Location,
};

/// More series than a slide scanner writes. Where none are listed, each costs a look.
const MAX_SERIES: usize = 10_000;

/// What an image has besides its voxels.
pub(crate) struct OmeImage {
    pub group: Location,
    /// The attributes that OME defines.
    pub attributes: Value,
}

impl OmeImage {
    /// Reads the image that `info` is a level of, if it is one. A volume does not keep the attributes, which are large.
    pub fn of(info: &ArrayInfo) -> Result<Option<Self>> {
        let Some(group) = info.ome_group.as_deref().cloned() else { return Ok(None) };
        let attributes = read_group(&group).map_err(|error| error.at(&group))?;
        Ok(Some(Self { group, attributes }))
    }

    /// The names of its label images. One that is listed and absent, as in a partial copy, is left out with a warning.
    pub fn labels(&self) -> Result<Vec<String>> {
        let (folder, mut present) = (self.group.join("labels"), Vec::new());
        for name in names(&read_group(&folder)?["labels"]) {
            if name.split('/').any(|part| ["", ".", ".."].contains(&part)) {
                return Err(Error::corrupt(format!(
                    "the name `{name}` is no path within the image"
                )));
            }
            match read_group(&folder.join(&name))? {
                Value::Null => tracing::warn!("{folder}: `{name}` is listed, but does not exist"),
                _ => present.push(name),
            }
        }
        Ok(present)
    }

    /// An image of labels says so itself, or is listed by the folder that holds it.
    fn is_labels(&self) -> Result<bool> {
        let method = &self.attributes["multiscales"][0];
        let is_our_mode = method["metadata"]["method"] == "voxfeed" && method["type"] == "mode";
        if self.attributes.get("image-label").is_some() || is_our_mode {
            return Ok(true);
        }
        match self.group.parent().filter(|parent| parent.name() == "labels") {
            Some(parent) => Ok(names(&read_group(&parent)?["labels"]).contains(&self.group.name())),
            None => Ok(false),
        }
    }
}

fn names(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|name| Some(name.as_str()?.into())).collect()
}

/// Whether a group's OME attributes say that it holds the numbered images of bioformats2raw.
pub(super) fn is_collection(attributes: &Value) -> bool {
    attributes.get("bioformats2raw.layout").is_some()
        && ["multiscales", "plate"].iter().all(|key| attributes.get(key).is_none())
}

/// Opens the series and the level that `options` ask for, and no other.
pub(super) fn open(
    group: &Location,
    attributes: Value,
    options: &OpenOptions,
) -> Result<ZarrArray> {
    let attributes = ome_part(attributes);
    if !is_collection(&attributes) {
        return open_image(OmeImage { group: group.clone(), attributes }, options);
    }
    // bioformats2raw puts each image in a group of its own, numbered unless it lists them.
    let mut series = names(&read_group(&group.join("OME"))?["series"]);
    if series.is_empty() {
        while series.len() < MAX_SERIES
            && !read_group(&group.join(&series.len().to_string()))?.is_null()
        {
            series.push(series.len().to_string());
        }
    }
    let group = group.join(&series[options.series_of(series.len())?]);
    let mut array = open_image(OmeImage { attributes: read_group(&group)?, group }, options)?;
    array.info.series = series.len();
    Ok(array)
}

fn open_image(ome: OmeImage, options: &OpenOptions) -> Result<ZarrArray> {
    let image = &ome.attributes["multiscales"][0];
    let Some(datasets) = image["datasets"].as_array().filter(|levels| !levels.is_empty()) else {
        return Err(Error::invalid_input(
            "this is a Zarr group without OME multiscales; name an array or an image in it",
        ));
    };
    let path_of = |number: usize| {
        let path = datasets[number]["path"]
            .as_str()
            .ok_or_else(|| Error::corrupt(format!("level {number} has no path")))?;
        Ok::<_, Error>(ome.group.join(path))
    };
    let number = options.level_of(datasets.len())?;
    let root = path_of(number)?;
    let Some(ZarrNode::Array(metadata)) = read_node(&root)? else {
        return Err(Error::not_found(format!(
            "level {number} is listed, but there is no array at {root}"
        )));
    };

    let axes = image["axes"].as_array().map_or(&[][..], Vec::as_slice);
    let names = match (axes, metadata["shape"].as_array().map(Vec::len)) {
        // Before 0.3, every image had these five.
        ([], Some(5)) => Some(json!(["t", "c", "z", "y", "x"])),
        ([], _) => None,
        _ => Some(axes.iter().map(axis_name).collect()),
    };
    let (mut array, extra) = ZarrArray::new(&root, metadata, names.as_ref(), options)?;

    // A partial copy may lack level 0.
    let finest_shape = match if number > 0 { read_node(&path_of(0)?)? } else { None } {
        Some(ZarrNode::Array(metadata)) => {
            serde_json::from_value::<Vec<usize>>(metadata["shape"].clone()).ok()
        }
        _ => None,
    };
    let finest_shape = finest_shape.map(|shape| zyx(array.stored.to_czyx(&shape, 1)));
    let [finest, stated] =
        [levels::stated(image, 0, &array.stored)?, levels::stated(image, number, &array.stored)?];
    if let Some(finest_shape) = finest_shape {
        levels::check_shape(
            number,
            stated.relative_to(finest).step,
            zyx(array.info.shape),
            finest_shape,
        )?;
    }
    let is_centred = levels::lacks_translation(image, number) && !options.strided_levels;
    let this = if is_centred { levels::covering(stated, finest, finest_shape) } else { stated };

    let mut units = Vec::from_iter(axes.iter().map(|axis| axis["unit"].as_str()));
    units.resize(array.stored.rank(), None);
    let (own_units, info) = (zyx(array.stored.to_czyx(&units, None)), &mut array.info);
    let unit = own_units.into_iter().flatten().next();
    // Each axis may have a unit of its own.
    let ratios = unit.map_or([1.0; 3], |unit| axis_ratios(own_units, unit));
    let in_unit = |place| Placement::upright(ratios, [0.0; 3]).of_frame(place);
    info.in_level_0 = this.relative_to(finest);
    info.stated = is_centred.then(|| {
        Box::new(StatedPlacement {
            in_level_0: stated.relative_to(finest),
            in_space: in_unit(stated),
        })
    });
    // OME-Zarr cannot turn an array, so only our extra metadata has the place of a turned one.
    if extra.place.as_ref().map(StoredPlacement::placement).is_none_or(|place| place.is_upright()) {
        (info.in_space, info.unit, info.geotransform) =
            (Some(in_unit(this)), unit.map(Into::into), None);
        info.unknown_sides = from_fn(|axis| info.unknown_sides[axis] && own_units[axis].is_none());
        extra.geo_keys.iter().for_each(|keys| info.locate_on_map(Arc::new(keys.clone())));
    }
    let time_axis = array.stored.time_axis;
    info.time_step = time_axis.map(|axis| {
        Box::new((levels::time_step(image, axis), units[axis].unwrap_or_default().into()))
    });
    info.levels = datasets.len();
    describe(info, &ome)?;
    info.ome_group = Some(Box::new(ome.group));
    Ok(array)
}

fn describe(info: &mut ArrayInfo, ome: &OmeImage) -> Result<()> {
    info.format =
        if info.format == "Zarr v2" { "OME-Zarr (Zarr v2)" } else { "OME-Zarr (Zarr v3)" };
    info.is_labels |= !info.data_type.is_float() && ome.is_labels()?;
    let channels =
        ome.attributes["omero"]["channels"].as_array().filter(|it| it.len() == info.shape[0]);
    let name = |channel: &Value| channel["label"].as_str().map(Into::into);
    if let Some(names) = channels.and_then(|channels| channels.iter().map(name).collect()) {
        info.channel_names = names;
    }
    Ok(())
}

fn zyx<T>([_, zyx @ ..]: [T; 4]) -> [T; 3] {
    zyx
}

/// An axis's type counts for more than its name, which is free.
fn axis_name(axis: &Value) -> Value {
    let name = axis.get("name").unwrap_or(axis);
    let is_plain =
        name.as_str().is_some_and(|name| ["z", "y", "x"].contains(&&*name.to_lowercase()));
    match axis["type"].as_str() {
        Some("time") => "t".into(),
        Some("channel") => "c".into(),
        Some("space") if !is_plain => "".into(),
        _ => name.clone(),
    }
}
