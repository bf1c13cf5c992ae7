//! What an array's attributes say of its values, in the CF conventions that xarray follows.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{ArrayInfo, DataType, Error, Result, Scaling};

pub(crate) const NODATA: &str = "_FillValue";
pub(crate) const SCALE: &str = "scale_factor";
pub(crate) const OFFSET: &str = "add_offset";

/// `metadata` is the whole array's, with its attributes.
pub(super) fn read(metadata: &Value, info: &mut ArrayInfo) -> Result<()> {
    // netCDF has no scalars, so converters leave lists of one number.
    let attribute = |name: &str| match &metadata["attributes"][name] {
        Value::Array(list) if list.len() == 1 => &list[0],
        value => value,
    };
    let number = |name, default| match attribute(name) {
        Value::Null => Ok(default),
        value => value
            .as_f64()
            .ok_or_else(|| Error::corrupt(format!("its {name} is {value}, not a number"))),
    };
    info.scaling = Scaling::new(number(SCALE, 1.0)?, number(OFFSET, 0.0)?)?;

    // In version 2, xarray keeps its nodata as the fill value. A fill of 0 is every other writer's default.
    let fill = &metadata["fill_value"];
    let fill_is_nodata = metadata["zarr_format"] == 2
        && attribute("_ARRAY_DIMENSIONS").is_array()
        && (info.scaling.is_some() || fill.as_f64().is_some_and(|fill| fill != 0.0));
    let stated = [
        attribute(NODATA),
        if fill_is_nodata { fill } else { &Value::Null },
        attribute("missing_value"),
    ];
    // A NaN is missing anyway, and xarray notes one beside a `missing_value`.
    let stated =
        stated.into_iter().filter_map(spelt).min_by_key(|text| text.parse().is_ok_and(f64::is_nan));
    info.nodata = stated.and_then(|text| info.data_type.voxel_of(&text));

    // netCDF 3 has only signed integers.
    let unsigned = DataType::parse(&format!("u{}", info.data_type));
    if let Some(unsigned) = unsigned.ok().filter(|_| attribute("_Unsigned") == "true") {
        info.data_type = unsigned;
    }
    Ok(())
}

fn spelt(nodata: &Value) -> Option<String> {
    match nodata {
        Value::Number(number) => Some(number.to_string()),
        Value::Bool(value) => Some(u8::from(*value).to_string()),
        Value::String(text) if text.parse::<f64>().is_ok() => Some(text.clone()),
        Value::String(text) => Some(
            f64::from_le_bytes(BASE64_STANDARD.decode(text).ok()?.try_into().ok()?).to_string(),
        ),
        _ => None,
    }
}

/// A nodata of floats as xarray spells it, since JSON has no NaN.
pub(crate) fn float_nodata(value: f64) -> Value {
    BASE64_STANDARD.encode(value.to_le_bytes()).into()
}
