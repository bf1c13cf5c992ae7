//! A map's reference system, as GeoTIFF's three tags define it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tiff::tags::Tag;

const MODEL_TYPE_KEY: u16 = 1024;
const PROJECTED: u16 = 1;
const RASTER_TYPE_KEY: u16 = 1025;
const PIXEL_IS_POINT: u16 = 2;
const GEOGRAPHIC_CRS_KEY: u16 = 2048;
const PROJECTED_CRS_KEY: u16 = 3072;
const LINEAR_UNIT_KEY: u16 = 3076;
/// The keys from here on describe heights.
const VERTICAL_CRS_KEY: u16 = 4096;
/// Higher codes are not EPSG's.
const LAST_EPSG_CODE: u16 = 32766;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct GeoKeys {
    /// A header of four words, and four for each key.
    pub directory: Vec<u16>,
    pub doubles: Vec<f64>,
    pub text: String,
}

impl GeoKeys {
    /// Each key's id, the tag that holds its values or 0, their count, and their index there or the value itself.
    fn keys(&self) -> impl Iterator<Item = &[u16; 4]> {
        self.directory.as_chunks().0.iter().skip(1)
    }

    fn code(&self, wanted: u16) -> Option<u16> {
        self.keys().find(|key| key[..2] == [wanted, 0]).map(|key| key[3])
    }

    /// The reference system as `EPSG:32633`. One without a code is spelt by the keys that define it.
    pub fn crs(&self) -> Option<String> {
        let is_projected = self.code(MODEL_TYPE_KEY) == Some(PROJECTED);
        let geographic = self.code(GEOGRAPHIC_CRS_KEY).filter(|_| !is_projected);
        if let Some(epsg @ 1..=LAST_EPSG_CODE) = self.code(PROJECTED_CRS_KEY).or(geographic) {
            return Some(format!("EPSG:{epsg}"));
        }
        // Keys with text are citations, which two tools word differently.
        let spell = |&[key, tag, count, at]: &[u16; 4]| match tag {
            _ if !(GEOGRAPHIC_CRS_KEY..VERTICAL_CRS_KEY).contains(&key) => None,
            0 => Some(format!("{key}={at}")),
            _ if tag == Tag::GeoDoubleParamsTag.to_u16() => {
                let mut values = self.doubles.iter().skip(at.into()).take(count.into());
                Some(format!("{key}={}", values.join(",")))
            }
            _ => None,
        };
        let definition = self.keys().filter_map(spell).join(" ");
        (!definition.is_empty()).then(|| format!("GeoTIFF keys {definition}"))
    }

    /// The unit of a projected map, if the keys name one.
    pub fn unit(&self) -> Option<&'static str> {
        match self.code(LINEAR_UNIT_KEY)? {
            9001 => Some("meter"),
            9002 => Some("foot"),
            9036 => Some("kilometer"),
            _ => None,
        }
    }

    /// Whether the file's transform speaks of a pixel's centre, and not of its corner.
    pub fn pixel_is_point(&self) -> bool {
        self.code(RASTER_TYPE_KEY) == Some(PIXEL_IS_POINT)
    }
}
