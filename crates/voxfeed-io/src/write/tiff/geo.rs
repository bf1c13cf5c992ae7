//! GeoTIFF's tags, and GDAL's for the nodata and the scaling.

use std::io::{Seek, Write};

use tiff::{
    TiffResult,
    encoder::{DirectoryEncoder, TiffKind},
    tags::Tag,
};

use super::ArraySpec;
use crate::{DataType, Scaling};

const GDAL_METADATA: Tag = Tag::Unknown(42112);

pub(super) fn write<W: Write + Seek, K: TiffKind>(
    tags: &mut DirectoryEncoder<W, K>,
    spec: &ArraySpec,
) -> TiffResult<()> {
    if let Some(nodata) = &spec.nodata {
        let (data_type, value) = (spec.data_type, spec.data_type.float_of(nodata));
        let text = match data_type {
            DataType::U64 => data_type.integer_of(nodata).cast_unsigned().to_string(),
            _ if data_type.is_float() => format!("{value:?}").to_lowercase(),
            _ => data_type.integer_of(nodata).to_string(),
        };
        tags.write_tag(Tag::GdalNodata, text.as_str())?;
    }
    if let Some(Scaling { scale, offset }) = spec.extra.scaling.filter(|_| spec.shape[0] == 1) {
        let item = |role: &str, value: f64| {
            format!(
                r#"<Item name="{}" sample="0" role="{role}">{value:?}</Item>"#,
                role.to_uppercase()
            )
        };
        let items = item("scale", scale) + &item("offset", offset);
        tags.write_tag(GDAL_METADATA, format!("<GDALMetadata>{items}</GDALMetadata>").as_str())?;
    }

    let Some((place, keys)) = spec.extra.place.as_ref().zip(spec.extra.geo_keys.as_ref()) else {
        return Ok(());
    };
    let [mut x, a, b, mut y, c, d] = place.placement().geotransform();
    if keys.pixel_is_point() {
        [_, y, x] = place.placement().offset;
    }
    if b == 0.0 && c == 0.0 && d < 0.0 {
        tags.write_tag(Tag::ModelPixelScaleTag, &[a, -d, 0.0][..])?;
        tags.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, x, y, 0.0][..])?;
    } else {
        let matrix = [[a, b, 0.0, x], [c, d, 0.0, y], [0.0; 4], [0.0, 0.0, 0.0, 1.0]];
        tags.write_tag(Tag::ModelTransformationTag, matrix.as_flattened())?;
    }
    if !keys.directory.is_empty() {
        tags.write_tag(Tag::GeoKeyDirectoryTag, &keys.directory[..])?;
    }
    if !keys.doubles.is_empty() {
        tags.write_tag(Tag::GeoDoubleParamsTag, &keys.doubles[..])?;
    }
    if !keys.text.is_empty() {
        tags.write_tag(Tag::GeoAsciiParamsTag, keys.text.as_str())?;
    }
    Ok(())
}
