//! Which page is which channel, slice and time point, according to a TIFF's description.

use std::collections::HashMap;

use roxmltree::{Document, Node};
use serde_json::Value;

/// Far more than any microscope writes, and few enough to list.
const MAX_PAGES: usize = 1 << 24;

/// Channels, slices and time points, in that order.
type Czt = [usize; 3];

pub(super) struct Dimensions {
    pub format: &'static str,
    /// Channels here are whole pages; each may have several samples.
    pub counts: Czt,
    /// Axes of `counts`, from the fastest to the slowest.
    order: Czt,
    /// Pages that OME-XML lists one by one.
    listed: HashMap<Czt, usize>,
    /// ZYX, as far as the description tells.
    pub voxel_size: [Option<f64>; 3],
    pub unit: Option<String>,
}

impl Dimensions {
    pub fn new(description: &str, pages: usize, samples: usize) -> Result<Self, String> {
        let dimensions = if description.starts_with("ImageJ=") {
            Self::imagej(description, pages)?
        } else if description.ends_with("OME>") {
            Self::ome(description, samples)
                .map_err(|reason| format!("its OME-XML is not valid: {reason}"))?
        } else {
            // tifffile notes the shape of the array that it was given.
            let noted =
                serde_json::from_str::<Value>(description).unwrap_or_default()["shape"].clone();
            match serde_json::from_value::<[usize; 4]>(noted) {
                Ok([channels, slices, ..])
                    if samples == 1 && channels.checked_mul(slices) == Some(pages) =>
                {
                    Self { order: [1, 0, 2], ..Self::plain([channels, slices, 1]) }
                }
                _ => Self::plain([1, pages, 1]),
            }
        };
        match dimensions.counts.into_iter().fold(1, usize::saturating_mul) {
            1..=MAX_PAGES => Ok(dimensions),
            _ => Err(format!(
                "{:?} channels, slices and time points are not 1 to {MAX_PAGES} pages",
                dimensions.counts
            )),
        }
    }

    fn plain(counts: Czt) -> Self {
        Self {
            format: "TIFF",
            counts,
            order: [0, 1, 2],
            listed: HashMap::new(),
            voxel_size: [None; 3],
            unit: None,
        }
    }

    pub fn page(&self, position: Czt) -> usize {
        let in_order = || {
            self.order.iter().rev().fold(0, |page, &axis| page * self.counts[axis] + position[axis])
        };
        self.listed.get(&position).copied().unwrap_or_else(in_order)
    }

    fn imagej(description: &str, pages: usize) -> Result<Self, String> {
        let fields: HashMap<&str, &str> =
            description.lines().filter_map(|line| line.trim().split_once('=')).collect();
        let count = |key: &str| {
            let parse = |text: &&str| {
                text.parse().map_err(|_| format!("ImageJ's {key}={text} is not a count"))
            };
            fields.get(key).map(parse).transpose()
        };
        let (channels, frames): (usize, usize) =
            (count("channels")?.unwrap_or(1), count("frames")?.unwrap_or(1));
        let other_images =
            count("images")?.unwrap_or(pages) / channels.saturating_mul(frames).max(1);
        Ok(Self {
            format: "ImageJ TIFF",
            voxel_size: [fields.get("spacing").and_then(|text| text.parse().ok()), None, None],
            unit: fields.get("unit").map(|unit| unit.replace("\\u00B5", "µ")),
            ..Self::plain([channels, count("slices")?.unwrap_or(other_images), frames])
        })
    }

    /// The file's first image.
    fn ome(xml: &str, samples: usize) -> Result<Self, String> {
        let document = Document::parse(xml).map_err(|error| error.to_string())?;
        let named = |name: &'static str| move |node: &Node| node.tag_name().name() == name;
        let pixels = document.descendants().find(named("Pixels")).ok_or("it has no Pixels")?;
        let count = |node: Node, name: &str, default: usize| {
            node.attribute(name).map_or(Ok(default), |text| {
                text.parse().map_err(|_| format!("{name}={text} is not a count"))
            })
        };

        let letters = pixels.attribute("DimensionOrder").unwrap_or("XYCZT");
        let mut order = [0, 1, 2];
        order.sort_by_key(|&axis| letters.find(['C', 'Z', 'T'][axis]));
        let counts = [
            count(pixels, "SizeC", 1)?.div_ceil(samples),
            count(pixels, "SizeZ", 1)?,
            count(pixels, "SizeT", 1)?,
        ];
        let mut listed = HashMap::new();
        for data in pixels.children().filter(named("TiffData")) {
            let file = data.children().find(named("UUID")).and_then(|uuid| uuid.text());
            if file.is_some_and(|file| Some(file) != document.root_element().attribute("UUID")) {
                return Err(
                    "its pages are spread over several files, which is not supported".into()
                );
            }
            let mut position =
                [count(data, "FirstC", 0)?, count(data, "FirstZ", 0)?, count(data, "FirstT", 0)?];
            let first = count(data, "IFD", 0)?.min(MAX_PAGES);
            for page in (first..).take(count(data, "PlaneCount", 1)?.min(MAX_PAGES)) {
                listed.insert(position, page);
                // The next position, like an odometer.
                let Some(turns) =
                    order.iter().position(|&axis| position[axis].saturating_add(1) < counts[axis])
                else {
                    break;
                };
                order[..turns].iter().for_each(|&axis| position[axis] = 0);
                position[order[turns]] += 1;
            }
        }

        let size = |axis| {
            pixels
                .attribute(format!("PhysicalSize{axis}").as_str())
                .and_then(|text| text.parse().ok())
        };
        let unit =
            size('X').map(|_: f64| pixels.attribute("PhysicalSizeXUnit").unwrap_or("µm").into());
        Ok(Self {
            format: "OME-TIFF",
            counts,
            order,
            listed,
            voxel_size: ['Z', 'Y', 'X'].map(size),
            unit,
        })
    }
}
