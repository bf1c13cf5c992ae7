//! ImageJ's description, which Fiji, Bio-Formats and Micro-Manager write too.

use std::collections::HashMap;

use itertools::Itertools;

use crate::{
    DataType, Error, OpenOptions, Result, Scaling,
    array::extra_metadata::{self, ExtraMetadata},
    formats::tiff::{
        arrangement::{Arrangement, page_axes},
        file::TiffFile,
        metadata::PageMetadata,
        series::{Pages, Series},
    },
    json,
};

/// ImageJ's number for a calibration that is a straight line.
const STRAIGHT_LINE: &str = "0";
/// ImageJ's number for no calibration.
const NO_FUNCTION: &str = "20";

pub(super) fn is_description(text: &str) -> bool {
    text.starts_with("ImageJ=") || text.starts_with("SCIFIO=")
}

struct Properties<'a>(HashMap<&'a str, &'a str>);

pub(super) fn read(file: &mut TiffFile, text: &str, options: &OpenOptions) -> Result<Series> {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let properties = Properties(pairs.map(|(key, value)| (key.trim(), value.trim())).collect());
    let chain = file.chain.clone();
    let (first, listed) = (file.page(&chain.images[0])?, chain.images.len());

    let (mut channels, frames) = (properties.count("channels")?, properties.count("frames")?);
    let slices = properties.count("slices")?;
    // Bio-Formats counts the samples of RGB as channels, although they share a page.
    if channels == first.grid.samples && slices.saturating_mul(frames) == listed {
        channels = 1;
    }
    let images =
        if properties.0.contains_key("images") { properties.count("images")? } else { listed };
    let slices = match properties.0.contains_key("slices") {
        true => slices,
        false => (images / channels.saturating_mul(frames)).max(1),
    };
    let pages = slices.saturating_mul(channels).saturating_mul(frames);

    // A slice or a part of a stack may still have the stack's description, which ImageJ then ignores.
    let is_stale = match listed {
        1 => pages > 1 && !first.has_room_for_another()?,
        _ => channels == 1 && frames == 1 && (pages == 1 || pages > listed),
    };
    let metadata = properties.metadata(first.grid.data_type, options)?;
    let series = if is_stale {
        Series::by_shape(file, options)?
    } else {
        let lengths = [('C', channels), ('Z', slices), ('T', frames)];
        let is_recorded =
            |letter| metadata.extra.axes.as_ref().is_some_and(|axes| axes.contains(letter));
        let outer = properties.order()?.into_iter().rev().map(|axis| lengths[axis]);
        let axes = outer
            .filter(|&(letter, len)| len > 1 || is_recorded(letter))
            .chain(page_axes(&first.grid));
        let pages = if listed == 1 && pages > 1 { Pages::Unlisted(0) } else { Pages::From(0) };
        Series::new("", Arrangement::new(&axes.collect_vec(), &first.grid)?, pages)
    };
    Ok(Series { format: "ImageJ TIFF", metadata, ..series })
}

impl Properties<'_> {
    /// ImageJ takes an absent count, and 0, for 1.
    fn count(&self, key: &str) -> Result<usize> {
        let Some(text) = self.0.get(key) else { return Ok(1) };
        Ok(text
            .parse::<usize>()
            .map_err(|_| Error::corrupt(format!("ImageJ's {key}={text} is not a count")))?
            .max(1))
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.0.get(key)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// Java escapes what is not ASCII as JSON does.
    fn text(&self, key: &str) -> Option<String> {
        let text = self.0.get(key).filter(|text| !text.is_empty())?;
        Some(serde_json::from_str(&format!("\"{text}\"")).unwrap_or_else(|_| (*text).into()))
    }

    /// Channels, slices and frames as 0, 1 and 2, from the fastest to the slowest.
    fn order(&self) -> Result<Vec<usize>> {
        let letters = self.text("order").unwrap_or_default().to_lowercase();
        let order =
            letters.trim_start_matches("xy").chars().filter_map(|letter| "czt".find(letter));
        match order.unique().collect_vec() {
            _ if ["", "default"].contains(&letters.as_str()) => Ok(vec![0, 1, 2]),
            order if order.len() == 3 => Ok(order),
            _ => Err(Error::corrupt(format!("ImageJ's order={letters} is no order of c, z and t"))),
        }
    }

    fn metadata(&self, data_type: DataType, options: &OpenOptions) -> Result<PageMetadata> {
        let extra =
            self.0.get(extra_metadata::KEY).and_then(|text| json::parse(text.as_bytes()).ok());
        let (unit, interval) = (self.text("unit"), self.number("finterval").filter(|&it| it > 0.0));
        Ok(PageMetadata {
            // ImageJ leaves out a spacing of 1, and Micro-Manager writes 0 for one that it does not know.
            sizes: [
                self.number("spacing").map(f64::abs).or(unit.as_ref().map(|_| 1.0)),
                None,
                None,
            ],
            units: [self.text("zunit"), self.text("yunit"), None].map(|own| own.or(unit.clone())),
            origin: ["zorigin", "yorigin", "xorigin"].map(|key| self.number(key).unwrap_or(0.0)),
            time_step: interval.map(|step| (step, self.text("tunit").unwrap_or("second".into()))),
            scaling: self.scaling(data_type, options)?,
            extra: ExtraMetadata::from_json(&extra.unwrap_or_default())?,
            ..PageMetadata::default()
        })
    }

    /// ImageJ calibrates only integers of 8 and 16 bits.
    fn scaling(&self, data_type: DataType, options: &OpenOptions) -> Result<Option<Scaling>> {
        match (self.0.get("cf").copied(), self.number("c0").zip(self.number("c1"))) {
            _ if data_type.is_float() || data_type.size() > 2 => Ok(None),
            (Some(STRAIGHT_LINE), Some((offset, scale))) => Scaling::new(scale, offset),
            (None | Some(STRAIGHT_LINE | NO_FUNCTION), _) => Ok(None),
            _ if options.stored => Ok(None),
            (Some(function), _) => Err(Error::unsupported(format!(
                "ImageJ's calibration cf={function} is no straight line, which is not supported; \
                 --stored, or in Rust `OpenOptions::stored`, gives the stored numbers"
            ))),
        }
    }
}
