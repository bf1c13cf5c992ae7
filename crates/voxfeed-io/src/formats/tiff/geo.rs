//! GeoTIFF's placement and reference system, and GDAL's nodata value.

use itertools::Itertools;
use tiff::tags::Tag;

use super::file::{TiffFile, invalid};
use crate::DataType;

const RASTER_TYPE_KEY: u16 = 1025;
const PIXEL_IS_POINT: u16 = 2;
const MODEL_TYPE_KEY: u16 = 1024;
const PROJECTED: u16 = 1;
const GEOGRAPHIC_CRS_KEY: u16 = 2048;
const PROJECTED_CRS_KEY: u16 = 3072;
const LINEAR_UNIT_KEY: u16 = 3076;
/// The keys from here on describe heights.
const VERTICAL_CRS_KEY: u16 = 4096;
/// Higher codes are not EPSG's.
const LAST_EPSG_CODE: u16 = 32766;

fn numbers(file: &mut TiffFile, tag: Tag) -> Result<Vec<f64>, String> {
    let value = file.tags().find_tag(tag);
    let value = value.and_then(|value| value.map(|value| value.into_f64_vec()).transpose());
    value.map(Option::unwrap_or_default).map_err(invalid)
}

/// Each key's id, the tag that holds its values or 0, their count, and their index there or the value itself.
fn keys(file: &mut TiffFile) -> Result<Vec<[u16; 4]>, String> {
    let words = file.tags().find_tag_unsigned_vec(Tag::GeoKeyDirectoryTag).map_err(invalid)?;
    // The first four words are a header.
    Ok(words.unwrap_or_default().as_chunks().0.iter().skip(1).copied().collect())
}

fn code(keys: &[[u16; 4]], wanted: u16) -> Option<u16> {
    keys.iter().find(|key| key[..2] == [wanted, 0]).map(|key| key[3])
}

/// The reference system as `EPSG:32633`. One without a code is spelt by the keys that define it.
pub(super) fn crs(file: &mut TiffFile) -> Result<Option<String>, String> {
    let (keys, doubles) = (keys(file)?, numbers(file, Tag::GeoDoubleParamsTag)?);
    let is_projected = code(&keys, MODEL_TYPE_KEY) == Some(PROJECTED);
    let geographic = code(&keys, GEOGRAPHIC_CRS_KEY).filter(|_| !is_projected);
    if let Some(epsg @ 1..=LAST_EPSG_CODE) = code(&keys, PROJECTED_CRS_KEY).or(geographic) {
        return Ok(Some(format!("EPSG:{epsg}")));
    }
    // Keys with text are citations, which two tools word differently.
    let spell = |&[key, tag, count, at]: &[u16; 4]| match tag {
        _ if !(GEOGRAPHIC_CRS_KEY..VERTICAL_CRS_KEY).contains(&key) => None,
        0 => Some(format!("{key}={at}")),
        _ if tag == Tag::GeoDoubleParamsTag.to_u16() => {
            Some(format!("{key}={}", doubles.iter().skip(at.into()).take(count.into()).join(",")))
        }
        _ => None,
    };
    let definition = keys.iter().filter_map(spell).join(" ");
    Ok((!definition.is_empty()).then(|| format!("GeoTIFF keys {definition}")))
}

/// The unit of a projected map, if the file names one.
pub(super) fn unit(file: &mut TiffFile) -> Result<Option<&'static str>, String> {
    Ok(match code(&keys(file)?, LINEAR_UNIT_KEY) {
        Some(9001) => Some("meter"),
        Some(9002) => Some("foot"),
        Some(9036) => Some("kilometer"),
        _ => None,
    })
}

/// GDAL's six numbers for the image at full resolution, if it is georeferenced.
pub(super) fn geotransform(file: &mut TiffFile) -> Result<Option<[f64; 6]>, String> {
    let tags = [
        numbers(file, Tag::ModelTransformationTag)?,
        numbers(file, Tag::ModelPixelScaleTag)?,
        numbers(file, Tag::ModelTiepointTag)?,
    ];
    let mut transform = match tags.each_ref().map(Vec::as_slice) {
        [&[a, b, _, x, c, d, _, y, ..], ..] => [x, a, b, y, c, d],
        [_, &[width, height, ..], &[column, row, _, x, y, ..]] => {
            [x - column * width, width, 0.0, y + row * height, 0.0, -height]
        }
        _ => return Ok(None),
    };

    if code(&keys(file)?, RASTER_TYPE_KEY) == Some(PIXEL_IS_POINT) {
        // The file speaks of the first pixel's centre, and GDAL's numbers of its corner.
        transform[0] -= f64::midpoint(transform[1], transform[2]);
        transform[3] -= f64::midpoint(transform[4], transform[5]);
    }
    Ok(Some(transform))
}

/// The bytes of the nodata value. A value that the type cannot hold marks no pixel, and gives `None`.
pub(super) fn nodata(file: &mut TiffFile, data_type: DataType) -> Result<Option<Vec<u8>>, String> {
    Ok(data_type.voxel_of(&file.text(Tag::GdalNodata)?))
}
