//! Which page is which channel, slice and time point, according to a TIFF's description.

use std::{array::from_fn, collections::HashMap};

use itertools::Itertools;
use roxmltree::{Document, Node};
use serde_json::Value;

use crate::unit_ratio;

/// Far more than any microscope writes, and few enough to list.
pub(crate) const MAX_PAGES: usize = 1 << 20;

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
    /// Whether channels and slices are axes even if there is only one.
    pub named_axes: [bool; 2],
    /// Whether pages may follow the first with no directories, as ImageJ's do past 4 GB.
    pub may_be_unlisted: bool,
    /// ZYX, as far as the description tells.
    sizes: [Option<f64>; 3],
    /// The unit of x, and of the other axes unless they have their own.
    pub unit: Option<String>,
    own_units: [Option<String>; 3],
}

impl Dimensions {
    pub fn new(description: &str, pages: usize, samples: usize) -> Result<Self, String> {
        let dimensions = if description.starts_with("ImageJ=") {
            Self::imagej(description, pages)?
        } else if description.ends_with("OME>") {
            Self::ome(description, pages, samples)
                .map_err(|reason| format!("cannot use its OME-XML: {reason}"))?
        } else {
            Self::shaped(&serde_json::from_str(description).unwrap_or_default(), pages, samples)?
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
            named_axes: [false; 2],
            may_be_unlisted: false,
            sizes: [None; 3],
            unit: None,
            own_units: Default::default(),
        }
    }

    /// The ZYX size of a voxel in `unit`. `resolution` is what the file's tags say of it.
    pub fn voxel_size(&self, resolution: [Option<f64>; 3]) -> [f64; 3] {
        from_fn(|axis| {
            let units = self.own_units[axis].as_ref().zip(self.unit.as_ref());
            let ratio = units.and_then(|(own, unit)| unit_ratio(own, unit)).unwrap_or(1.0);
            self.sizes[axis].or(resolution[axis]).map_or(1.0, |size| size * ratio)
        })
    }

    pub fn page(&self, position: Czt) -> Result<usize, String> {
        if self.listed.is_empty() {
            let axes = self.order.iter().rev();
            return Ok(axes.fold(0, |page, &axis| page * self.counts[axis] + position[axis]));
        }
        self.listed.get(&position).copied().ok_or_else(|| {
            format!(
                "it has no page for channel, slice and time point {position:?}; is it cut short?"
            )
        })
    }

    /// tifffile notes the shape of the array that it was given, and perhaps its axes.
    fn shaped(note: &Value, pages: usize, samples: usize) -> Result<Self, String> {
        let shape: Vec<usize> = serde_json::from_value(note["shape"].clone()).unwrap_or_default();
        let lengths = &shape[..shape.len().saturating_sub(if samples > 1 { 3 } else { 2 })];
        let may_be_unlisted = note["truncated"] == true;
        let noted_pages = lengths.iter().copied().fold(1, usize::saturating_mul);
        if noted_pages != pages && !may_be_unlisted {
            return Ok(Self::plain([1, pages, 1]));
        }
        let by_letter = note["axes"].as_str().and_then(|letters| {
            let axes = letters.chars().take(lengths.len()).map_while(|letter| "CZT".find(letter));
            Some(axes.unique().collect_vec()).filter(|axes| axes.len() == lengths.len())
        });
        let axes = match (by_letter, lengths.len()) {
            (Some(axes), _) => axes,
            (None, rank @ ..=2) => (2 - rank..2).collect(),
            _ => return Err(format!("the shape {shape:?} needs axes among T, C and Z before YX")),
        };
        let length = |axis| axes.iter().position(|&it| it == axis).map_or(1, |at| lengths[at]);
        let mut order = [0, 1, 2];
        order.sort_by_key(|axis| axes.iter().rev().position(|it| it == axis));
        Ok(Self {
            order,
            named_axes: [0, 1].map(|axis| axes.contains(&axis)),
            may_be_unlisted,
            ..Self::plain([0, 1, 2].map(length))
        })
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
        let unit = |key: &str| fields.get(key).map(|unit| unit.replace("\\u00B5", "µ"));
        Ok(Self {
            format: "ImageJ TIFF",
            may_be_unlisted: true,
            sizes: [fields.get("spacing").and_then(|text| text.parse().ok()), None, None],
            unit: unit("unit"),
            own_units: [unit("zunit"), unit("yunit"), None],
            ..Self::plain([channels, count("slices")?.unwrap_or(other_images), frames])
        })
    }

    /// The file's first image.
    fn ome(xml: &str, pages: usize, samples: usize) -> Result<Self, String> {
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
        let mut this_file = document.root_element().attribute("UUID");
        for data in pixels.children().filter(named("TiffData")) {
            let file = data.children().find(named("UUID")).and_then(|uuid| uuid.text());
            if file.is_some_and(|file| file != *this_file.get_or_insert(file)) {
                return Err(
                    "its pages are spread over several files, which is not supported".into()
                );
            }
            let mut position =
                [count(data, "FirstC", 0)?, count(data, "FirstZ", 0)?, count(data, "FirstT", 0)?];
            let first = count(data, "IFD", 0)?.min(MAX_PAGES);
            let planes =
                count(data, "PlaneCount", if data.has_attribute("IFD") { 1 } else { pages })?;
            for page in (first..).take(planes.min(pages)) {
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
        let unit = |axis| {
            let unit = pixels.attribute(format!("PhysicalSize{axis}Unit").as_str());
            size(axis).map(|_: f64| unit.unwrap_or("µm").into())
        };
        Ok(Self {
            format: "OME-TIFF",
            order,
            listed,
            sizes: ['Z', 'Y', 'X'].map(size),
            unit: unit('X'),
            own_units: ['Z', 'Y', 'X'].map(unit),
            ..Self::plain(counts)
        })
    }
}
