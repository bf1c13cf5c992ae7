//! One use of each transform, and the arrays that it needs.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::{Itertools, iproduct};
use serde::Deserialize;
use voxfeed_ops::{Arrays, Device, Image, Role, pipeline::Pipeline};

/// The value above which a voxel is foreground.
const THRESHOLD: f32 = 0.55;

/// A step with its parameters.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// The step's `op`.
    #[serde(skip)]
    pub name: String,
    /// Its parameters, as in an inline table.
    pub with: String,
    /// What takes their place on a 2D image.
    pub in_2d: Option<String>,
    /// Steps that must come first, each as in an inline table.
    pub before: Vec<String>,
    /// What the batch has.
    pub arrays: Vec<Input>,
    /// Whether it is timed on 128², not on 128³.
    pub is_2d: bool,
    /// vc_reader's milliseconds on one thread of a Core Ultra 7 270K, and on an RTX 5090.
    pub published: Option<[f64; 2]>,
}

/// An array that stems from a case's voxels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// The voxels, as `image`.
    Image,
    /// The voxels as `image`, with each channel twice.
    Pair,
    /// Their foreground, as `image`.
    Binary,
    /// Their foreground, as `mask`.
    Mask,
    /// Their foreground as `label`, in `int16`, with the ids 1 to 3 in bands along y.
    Label,
    /// The voxels backwards and with other values, as `reference`.
    Reference,
    /// A tensor for each voxel, as `image`. Its eigenvalues lie apart, so rounding cannot turn its vectors.
    Tensor,
    /// A plane with a point for each voxel of a slice, as `surface`.
    Surface,
}

impl Default for Case {
    fn default() -> Self {
        let (name, with, in_2d, before, is_2d, published) = Default::default();
        Self { name, with, in_2d, before, arrays: vec![Input::Image], is_2d, published }
    }
}

impl Case {
    /// The cases of the catalogue benchmark, in the order of their names.
    pub fn all() -> Result<Vec<Self>> {
        Self::read(include_str!("../catalogue/cases.toml"))
    }

    /// A case for each table of `text`.
    pub fn read(text: &str) -> Result<Vec<Self>> {
        let cases: BTreeMap<String, Self> = toml::from_str(text)?;
        Ok(cases.into_iter().map(|(name, case)| Self { name, ..case }).collect())
    }

    /// Its steps for arrays of that spatial `rank`. The last has the further keys of `more`.
    pub fn pipeline(&self, rank: usize, more: &str) -> Result<Pipeline> {
        let with = self.in_2d.as_ref().filter(|_| rank == 2).unwrap_or(&self.with);
        let op = format!("op = '{}'", self.name);
        let own = [&op, with, more].into_iter().filter(|keys| !keys.is_empty()).join(", ");
        let steps = self.before.iter().chain([&own]).map(|step| format!("{{ {step} }}"));
        Ok(Pipeline::from_toml(&format!("step = [{}]", steps.format(", ")))?)
    }

    /// Its arrays, from `voxels` of `shape` that lie between 0 and 1.
    pub fn upload(&self, device: &Device, shape: &[usize], voxels: &[f32]) -> Result<Arrays> {
        let (height, width) = (shape[shape.len() - 2], shape[shape.len() - 1]);
        let channels = || voxels.chunks(shape[2..].iter().product::<usize>().max(1));
        // Each channel has some background, so that distances to it are finite.
        let foreground = || {
            let each = channels().flat_map(|channel| channel.iter().enumerate());
            each.map(|(at, &value)| (at / width % height, at > 0 && value > THRESHOLD))
        };
        let floats = |shape: &[usize], voxels: Vec<f32>| Image::upload(device, shape, &voxels);
        self.arrays.iter().try_fold(Arrays::default(), |arrays, input| {
            Ok(match input {
                Input::Image => arrays.with("image", Role::Image, floats(shape, voxels.into())?),
                Input::Pair => {
                    let shape = [&[shape[0], 2 * shape[1]], &shape[2..]].concat();
                    let twice = channels().flat_map(|channel| channel.repeat(2)).collect();
                    arrays.with("image", Role::Image, floats(&shape, twice)?)
                }
                Input::Binary => {
                    let ones = foreground().map(|(_, is_set)| is_set.into()).collect();
                    arrays.with("image", Role::Image, floats(shape, ones)?)
                }
                Input::Mask => {
                    let ones = foreground().map(|(_, is_set)| u8::from(is_set)).collect_vec();
                    arrays.with("mask", Role::Mask, Image::upload(device, shape, &ones)?)
                }
                Input::Label => {
                    let id = |(y, is_set)| i16::from(is_set) * (1 + 3 * y / height) as i16;
                    let ids = foreground().map(id).collect_vec();
                    arrays.with("label", Role::Label, Image::upload(device, shape, &ids)?)
                }
                Input::Reference => {
                    let backwards = channels().flat_map(|channel| channel.iter().rev());
                    let other = backwards.map(|value| 0.3 + 0.6 * value * value).collect();
                    arrays.with("reference", Role::Auxiliary, floats(shape, other)?)
                }
                Input::Tensor => {
                    // The diagonal's entries differ by more than the others can move them.
                    let offsets: &[f32] = if shape.len() == 4 {
                        &[4.0, 0.0, -4.0]
                    } else {
                        &[6.0, 0.0, 0.0, 0.0, 0.0, -6.0]
                    };
                    let entries = iproduct!(channels(), offsets)
                        .flat_map(|(channel, offset)| channel.iter().map(move |it| it + offset));
                    let shape = [&[shape[0], offsets.len() * shape[1]], &shape[2..]].concat();
                    arrays.with("image", Role::ScalarField, floats(&shape, entries.collect())?)
                }
                Input::Surface => {
                    let places = iproduct!(0..shape[0], 0..3, 0..height, 0..width);
                    let places = places.map(|(_, axis, y, x)| [0, y, x][axis] as f32).collect();
                    let surface = floats(&[shape[0], 3, height, width], places)?;
                    arrays.with("surface", Role::ScalarField, surface)
                }
            })
        })
    }
}
