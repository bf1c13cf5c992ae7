//! Which way the axes of a case's grid run.

use std::{array::from_fn, fmt, str::FromStr};

use itertools::Itertools;
use voxfeed_io::{ArrayInfo, World};

use crate::{Error, Result};

/// For each ZYX axis of a patient's world, the letters of its negative and its positive way.
const LETTERS: [[char; 2]; 3] = [['I', 'S'], ['P', 'A'], ['L', 'R']];

/// Which way the axes of a case's grid run, for [`Case::oriented`](super::Case::oriented).
///
/// It is parsed from `"standard"`, `"stored"`, or three letters such as `"LPS"`. As in nibabel and
/// MONAI, the letters say where x, y and z lead: to the patient's left or right, posterior or
/// anterior, and inferior or superior.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orientation(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Standard,
    Stored,
    Patient([Way; 3]),
}

/// An axis, and whether it is followed forwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Way {
    pub axis: usize,
    pub is_forward: bool,
}

impl Way {
    pub const UNCHANGED: [Self; 3] = [Self::forward(0), Self::forward(1), Self::forward(2)];

    const fn forward(axis: usize) -> Self {
        Self { axis, is_forward: true }
    }
}

impl Orientation {
    /// RAS for a patient's scan, north up for a map, and as it is shown for a photo. Any other
    /// volume stays as it is stored.
    pub const STANDARD: Self = Self(Kind::Standard);
    /// As the first volume is stored.
    pub const STORED: Self = Self(Kind::Stored);

    /// For each axis of the oriented grid, the stored axis that runs most nearly along it. `sides`
    /// are a stored voxel's, in the world of `info`.
    pub(super) fn ways(self, sides: [[f64; 3]; 3], info: &ArrayInfo) -> Result<[Way; 3]> {
        let mut wanted = Way::UNCHANGED;
        match (self.0, info.world) {
            (Kind::Patient(ways), World::Patient) => wanted = ways,
            (Kind::Patient(_), _) => {
                return Err(Error::Invalid(format!(
                    "{}: its metadata does not say how the patient lies, so it cannot be {self}",
                    info.location
                )));
            }
            (Kind::Standard, World::Patient | World::Photo) => {}
            (Kind::Standard, _) if info.geotransform.is_some() => wanted[1].is_forward = false,
            _ => return Ok(Way::UNCHANGED),
        }
        let cosine = |axis: usize, Way { axis: dim, .. }: Way| {
            let length = sides[axis].iter().map(|part| part * part).sum::<f64>().sqrt();
            sides[axis][dim] / length.max(f64::MIN_POSITIVE)
        };
        let misfit = |axes: &Vec<usize>| -> f64 {
            -axes.iter().zip(wanted).map(|(&axis, way)| cosine(axis, way).abs()).sum::<f64>()
        };
        let best = (0..3).permutations(3).min_by(|a, b| misfit(a).total_cmp(&misfit(b)));
        let best = best.expect("three axes have permutations");
        let mut ways: [Way; 3] = from_fn(|at| Way {
            axis: best[at],
            is_forward: (cosine(best[at], wanted[at]) > 0.0) == wanted[at].is_forward,
        });
        if sides[0] == [0.0; 3] {
            // A 2D grid keeps its one slice, whichever plane it lies in.
            ways.sort_by_key(|way| way.axis != 0);
            ways[0].is_forward = true;
        }
        Ok(ways)
    }
}

impl FromStr for Orientation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let way = |letter: char| {
            let at = LETTERS.as_flattened().iter().position(|&it| it == letter)?;
            Some(Way { axis: at / 2, is_forward: at % 2 == 1 })
        };
        let ways = |letters: &str| {
            let ways: [Way; 3] =
                letters.chars().rev().map(way).collect::<Option<Vec<_>>>()?.try_into().ok()?;
            ways.iter().map(|way| way.axis).all_unique().then_some(ways)
        };
        match text.trim().to_uppercase().as_str() {
            "STANDARD" => Ok(Self::STANDARD),
            "STORED" => Ok(Self::STORED),
            letters => ways(letters).map(|ways| Self(Kind::Patient(ways))).ok_or_else(|| {
                Error::Invalid(format!(
                    "{text:?} is no orientation: expected standard, stored, or one letter each of \
                     L or R, P or A, and I or S"
                ))
            }),
        }
    }
}

impl fmt::Display for Orientation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = |way: &Way| LETTERS[way.axis][usize::from(way.is_forward)];
        match self.0 {
            Kind::Standard => f.write_str("standard"),
            Kind::Stored => f.write_str("stored"),
            Kind::Patient(ways) => f.write_str(&String::from_iter(ways.iter().rev().map(letter))),
        }
    }
}
