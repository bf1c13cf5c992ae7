//! Headings and frames from the structure tensor at a point.

use std::{array::from_fn, collections::HashSet};

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use voxfeed::{
    Crop, Image, Sampler, Values, Volume,
    analysis::{sheet_normals, structure_tensor_at},
    io::{Block, Reader},
};

use crate::{
    eigen::eigen,
    fiber::{Course, Zyx, lengths},
    frame::Frame,
};

/// Where the Gaussians of [`Compass::Tubes`] end, in standard deviations.
pub const TRUNCATE: f64 = 3.0;
/// At how many places a volume is looked at, to tell whether it is a mask.
pub const LOOKS: usize = 16;
/// How far `sheet_normals` looks.
const SHEET_REACH: usize = 56;
/// Windows are read in groups of about this many voxels.
const GROUP_VOXELS: usize = 1 << 26;

/// What the fibers of a volume lie in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Structure {
    /// Tubes if the volume is a mask, and otherwise sheets
    Auto,
    /// Papyrus, whose fibers run along z or across it
    Sheets,
    /// Isolated tubes, such as vessels, neurites or a mask of fibers
    Tubes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compass {
    /// The refined normal of the sheet, in which a fiber is horizontal or vertical.
    Sheets,
    /// The plain tensor, whose smallest eigenvector runs along a tube.
    Tubes { sigma: f64, rho: f64 },
}

/// What a compass has found at a point.
#[derive(Clone, Copy, Debug)]
pub enum Grain {
    Sheet { normal: Zyx },
    Tube { along: Zyx, across: Zyx },
}

impl Compass {
    const TUBES: Self = Self::Tubes { sigma: 1.0, rho: 4.0 };

    /// `Auto` looks at the voxels around the first few `places`, which lie on fibers.
    pub fn for_structure<'a>(
        structure: Structure,
        places: impl IntoIterator<Item = (&'a Volume, Zyx)>,
    ) -> Result<Self> {
        let mut has_tubes = structure == Structure::Tubes;
        if structure == Structure::Auto {
            let (reader, mut most_values) = (Reader::builder().build()?, 0);
            for (volume, point) in places.into_iter().take(LOOKS) {
                let voxels = reader.read(volume, Window::around(volume, point, 16).block())?;
                let values: HashSet<_> = voxels.chunks(volume.info().data_type.size()).collect();
                most_values = most_values.max(values.len());
            }
            has_tubes = most_values == 2;
            let choice = if has_tubes {
                "a mask, so --structure is tubes"
            } else {
                "no mask, so --structure is sheets"
            };
            crate::note(format_args!("The volume is {choice}."));
        }
        Ok(if has_tubes { Self::TUBES } else { Self::Sheets })
    }

    pub fn window(self, volume: &Volume, point: Zyx) -> Window {
        Window::around(
            volume,
            point,
            match self {
                Self::Sheets => SHEET_REACH,
                Self::Tubes { sigma, rho } => radius(sigma, TRUNCATE) + radius(rho, TRUNCATE),
            },
        )
    }

    /// A reading for each window, on the device.
    pub fn measure(self, windows: &Image, points: &Image) -> Result<Image> {
        Ok(match self {
            Self::Sheets => sheet_normals(windows, points)?,
            Self::Tubes { sigma, rho } => {
                structure_tensor_at(windows, points, sigma, rho, TRUNCATE)?
            }
        })
    }

    /// `None` where the volume has no grain, as in air that is all one value.
    pub fn grain(self, reading: &[f32]) -> Option<Grain> {
        let value = |at: usize| f64::from(reading[at]);
        match self {
            Self::Sheets => {
                (value(3) > 0.0).then(|| Grain::Sheet { normal: from_fn(value).into() })
            }
            Self::Tubes { .. } => {
                let [(greatest, across), _, (_, along)] = eigen(from_fn(value));
                (greatest > 1e-12).then_some(Grain::Tube { along, across })
            }
        }
    }

    /// The grain at each of `points`, without a loader.
    pub fn read(
        self,
        sampler: &mut Sampler,
        volume: &Volume,
        points: &[Zyx],
    ) -> Result<Vec<Option<Grain>>> {
        let group = GROUP_VOXELS / self.window(volume, Zyx::ZERO).block().voxels();
        let mut grains = Vec::new();
        for points in points.chunks(group.max(1)) {
            let windows = points.iter().map(|&point| self.window(volume, point));
            let (crops, centres): (Vec<_>, Vec<_>) =
                windows.map(|window| (window.crop(volume), window.point())).unzip();
            let windows = sampler.sample(&crops, Values::Stored)?;
            let centres = windows.beside(&[points.len(), 1, 1, 3], centres.as_flattened())?;
            let readings = self.measure(&windows, &centres)?.to_vec::<f32>()?;
            grains.extend(readings.chunks(readings.len() / points.len()).map(|it| self.grain(it)));
        }
        Ok(grains)
    }
}

/// The radius of a Gaussian filter.
pub fn radius(sigma: f64, truncate: f64) -> usize {
    (truncate * sigma + 0.5) as usize
}

impl Grain {
    /// The frame of a fiber that runs about along `travel`. An unknown `course` is the nearer one.
    pub fn frame(self, tip: Zyx, travel: Zyx, course: Option<Course>) -> Option<Frame> {
        let (heading, normal) = match self {
            Self::Tube { along, across } => (along, across),
            Self::Sheet { normal } => {
                let z = Zyx::AXES[0];
                // They are equally long, and vanish where the sheet lies flat.
                let (horizontal, vertical) = (z.cross(normal), z.reject_from_normalized(normal));
                let is_vertical = match course {
                    Some(course) => course == Course::Vertical,
                    None => vertical.dot(travel).abs() > horizontal.dot(travel).abs(),
                };
                (if is_vertical { vertical } else { horizontal }, normal)
            }
        };
        let forwards = heading.normalize() * heading.dot(travel).signum();
        (heading.length() >= 1e-3).then(|| Frame::new(tip, forwards, normal))
    }
}

/// The voxels that a reading needs. Near the volume's edge the box moves inwards, so that the edge
/// is reflected and not mistaken for a sheet.
pub struct Window {
    pub origin: [i64; 3],
    pub shape: [usize; 3],
    /// The point's voxel, counted from the origin.
    pub centre: [usize; 3],
}

impl Window {
    fn around(volume: &Volume, point: Zyx, reach: usize) -> Self {
        let lengths = lengths(volume);
        let shape = lengths.map(|length| length.min(2 * reach + 1));
        let voxel: [usize; 3] =
            from_fn(|axis| ((point[axis] + 0.5) as usize).min(lengths[axis] - 1));
        let first: [usize; 3] =
            from_fn(|axis| voxel[axis].saturating_sub(reach).min(lengths[axis] - shape[axis]));
        Self {
            origin: first.map(|at| at as i64),
            shape,
            centre: from_fn(|axis| voxel[axis] - first[axis]),
        }
    }

    pub fn crop(&self, volume: &Volume) -> Crop {
        Crop::aligned(volume, self.origin, self.shape)
    }

    pub fn point(&self) -> [f32; 3] {
        self.centre.map(|at| at as f32)
    }

    fn block(&self) -> Block {
        let ([z, y, x], [depth, height, width]) = (self.origin, self.shape);
        Block::new([0, z, y, x], [1, depth, height, width])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{device, volume};

    fn grain(compass: Compass, volume: &Volume, point: Zyx) -> Option<Grain> {
        let mut sampler = Sampler::with_cache(&device(), 16 << 20).unwrap();
        compass.read(&mut sampler, volume, &[point]).unwrap()[0]
    }

    #[test]
    fn a_fiber_in_a_sheet_is_horizontal_or_vertical_also_at_the_volumes_edge() {
        let normal = Zyx::new(0.6, 0.8, 0.0);
        let sheets = volume([90, 90, 150], |at| 100.0 + 50.0 * (at.dot(normal) / 2.0).sin());
        let tip = Zyx::new(45.0, 45.0, 149.0);
        assert_eq!(
            Compass::for_structure(Structure::Auto, [(&sheets, tip)]).unwrap(),
            Compass::Sheets
        );
        let grain = grain(Compass::Sheets, &sheets, tip).unwrap();
        let (up, back) = (Zyx::new(0.8, -0.6, 0.0), Zyx::new(0.0, 0.0, -1.0));
        for (travel, course, heading) in [
            (back, None, back),
            (up + back / 2.0, None, up),
            (back - up / 9.0, Some(Course::Vertical), -up),
        ] {
            let frame = grain.frame(tip, travel, course).unwrap();
            assert!(frame.heading.abs_diff_eq(heading, 0.02), "{frame:?}");
            assert!(frame.sideways[1].abs_diff_eq(normal, 0.02), "{frame:?}");
        }
        assert!(Grain::Sheet { normal: Zyx::AXES[0] }.frame(tip, back, None).is_none());
    }

    #[test]
    fn a_tube_in_a_mask_gives_its_own_direction_and_a_void_gives_none() {
        let (tip, along) = (Zyx::splat(20.0), Zyx::new(2.0, 3.0, 6.0) / 7.0);
        let tube =
            volume([41, 41, 99], |at| f64::from((at - tip).reject_from(along).length() < 3.0));
        let compass = Compass::for_structure(Structure::Auto, [(&tube, tip)]).unwrap();
        let frame = grain(compass, &tube, tip).unwrap().frame(tip, -Zyx::ONE, None).unwrap();
        assert!(frame.heading.abs_diff_eq(-along, 0.03), "{frame:?}");
        assert!(grain(compass, &tube, Zyx::new(0.0, 0.0, 98.0)).is_none());
    }
}
