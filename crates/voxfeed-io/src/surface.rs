//! Curved surfaces, and tifxyz, the folder format that they come in.

use std::{fmt, path::Path, sync::Arc};

use bytemuck::pod_read_unaligned;

use crate::{
    Block, DataType, Error, ErrorKind, OpenOptions, Reader, Result, Volume, json,
    store::{Location, Span},
};

/// A surface is held in memory, at 12 bytes a point.
const MAX_POINTS: usize = 1 << 28;
const MAX_PIXELS_ALONG_AN_AXIS: f64 = (1 << 30) as f64;
const LEVEL_FACTOR: &str = "vc_open_data_source_coordinate_scale_factor";
const HOLE: [f32; 3] = [f32::NAN; 3];

/// A sheet that winds through a volume: a grid of ZYX points, some of which may be holes.
///
/// Flattened, it is an image whose pixel `p` lies at grid index `p × scale`. Clones are cheap.
#[derive(Clone)]
pub struct Surface {
    points: Arc<[[f32; 3]]>,
    grid_shape: [usize; 2],
    scale: [f64; 2],
}

impl Surface {
    /// A surface of `points` in C order. A point with a coordinate that is not finite is a hole.
    ///
    /// `scale` is the grid's points per pixel, along rows and along columns.
    ///
    /// # Errors
    ///
    /// If `points` do not fill the grid, or `scale` is not positive.
    pub fn new(grid_shape: [usize; 2], points: Vec<[f32; 3]>, scale: [f64; 2]) -> Result<Self> {
        Self::checked(grid_shape, points, scale).map_err(|error| error.context("surface"))
    }

    fn checked(grid_shape: [usize; 2], mut points: Vec<[f32; 3]>, scale: [f64; 2]) -> Result<Self> {
        if grid_shape[0].checked_mul(grid_shape[1]) != Some(points.len()) {
            return Err(Error::invalid_input(format!(
                "{} points do not make a grid of {grid_shape:?}",
                points.len()
            )));
        }
        let is_sound = |axis: usize| {
            scale[axis].is_finite()
                && scale[axis] > 0.0
                && grid_shape[axis] as f64 / scale[axis] <= MAX_PIXELS_ALONG_AN_AXIS
        };
        if !(is_sound(0) && is_sound(1)) {
            return Err(Error::invalid_input(format!(
                "the scale {scale:?} must be positive, and give at most 2^30 pixels along an axis"
            )));
        }
        points
            .iter_mut()
            .filter(|point| !point.iter().all(|value| value.is_finite()))
            .for_each(|point| *point = HOLE);
        Ok(Self { points: points.into(), grid_shape, scale })
    }

    /// Reads a tifxyz folder from a path or URL. Negative coordinates, a z of 0 and `mask.tif` mark holes.
    ///
    /// # Errors
    ///
    /// If a file of the folder is absent or damaged, the files differ in shape, or the grid has more than 2²⁸ points.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(name, &OpenOptions::default())
    }

    /// Reads a tifxyz folder like [`open`](Self::open), and reaches a URL as `options` say.
    ///
    /// # Errors
    ///
    /// If the folder cannot be reached, or is no valid tifxyz surface.
    pub fn open_with(name: impl AsRef<Path>, options: &OpenOptions) -> Result<Self> {
        let folder = options.locate(name.as_ref())?;
        let of_folder = |error: Error| error.at(&folder);
        let (scale, factor) = read_scales(&folder).map_err(of_folder)?;
        let reader = Reader::builder().cache_bytes(0).build()?;
        let read = |name| Plane::read(&reader, folder.join(name), OpenOptions::default());
        let [z, y, x] = [read("z.tif")?, read("y.tif")?, read("x.tif")?];
        if z.shape != y.shape || z.shape != x.shape {
            let shapes = [x.shape, y.shape, z.shape];
            return Err(of_folder(Error::corrupt(format!(
                "x.tif, y.tif and z.tif differ in shape: {shapes:?}"
            ))));
        }

        let point = |at| Some([&z, &y, &x].map(|plane| plane.values[at] * factor));
        let is_present = |&[z, y, x]: &[f32; 3]| z > 0.0 && y >= 0.0 && x >= 0.0;
        let mut points: Vec<_> =
            (0..z.values.len()).map(|at| point(at).filter(is_present).unwrap_or(HOLE)).collect();
        let mask_start = folder.join("mask.tif").read(Span::First(1));
        if mask_start.map_err(|error| of_folder(error.context("mask.tif")))?.is_some() {
            // VC3D keeps a picture of the surface on a second page.
            let mask = Plane::read(&reader, folder.join("mask.tif"), OpenOptions::first_page())?;
            mask.punch(z.shape, &mut points).map_err(of_folder)?;
        }
        Self::checked(z.shape, points, scale).map_err(of_folder)
    }

    /// The rows and columns of the flattened image.
    pub fn shape(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.grid_shape[axis] as f64 / self.scale[axis]).round() as usize)
    }

    /// The rows and columns of the grid.
    pub fn grid_shape(&self) -> [usize; 2] {
        self.grid_shape
    }

    /// The grid's points per pixel, along rows and along columns.
    pub fn scale(&self) -> [f64; 2] {
        self.scale
    }

    /// The grid's points in C order. A hole is three NaNs.
    pub fn points(&self) -> &[[f32; 3]] {
        &self.points
    }
}

impl fmt::Debug for Surface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Surface").field(&self.shape()).finish()
    }
}

/// The grid's points per pixel, and the voxels of level 0 in one of the level that it was made on.
fn read_scales(folder: &Location) -> Result<([f64; 2], f32)> {
    let read = || {
        let text = folder.join("meta.json").read_existing(Span::Whole)?;
        let meta =
            json::parse(&text.bytes).map_err(|it| Error::caused_by(ErrorKind::Corrupt, it))?;
        let factor = match &meta[LEVEL_FACTOR] {
            serde_json::Value::Null => 1.0,
            factor => factor.as_f64().filter(|&factor| factor > 0.0).ok_or_else(|| {
                Error::corrupt(format!("its {LEVEL_FACTOR} is {factor}, not a positive number"))
            })?,
        };
        match serde_json::from_value::<[f64; 2]>(meta["scale"].clone()) {
            Ok([x, y]) => Ok(([y, x], factor as f32)),
            Err(_) => {
                Err(Error::corrupt(format!("its scale is {}, not two numbers", meta["scale"])))
            }
        }
    };
    read().map_err(|error: Error| error.context("not a tifxyz surface: meta.json"))
}

/// The first channel of a 2D image.
struct Plane {
    shape: [usize; 2],
    values: Vec<f32>,
}

impl Plane {
    fn read(reader: &Reader, file: Location, options: OpenOptions) -> Result<Self> {
        let volume = Volume::open_at(file, options)?;
        let info = volume.info();
        let refuse = |error: Error| Err(error.at(&info.location));
        let [_, depth, rows, columns] = info.shape;
        if depth != 1 || rows * columns > MAX_POINTS {
            return refuse(Error::over_limit(
                "it must be one page, within the limit of 2^28 pixels",
            ));
        }
        let convert: fn(&[u8]) -> f32 = match info.data_type {
            DataType::F32 => pod_read_unaligned,
            DataType::F64 => |bytes| pod_read_unaligned::<f64>(bytes) as f32,
            DataType::Bool | DataType::U8 => |bytes| bytes[0].into(),
            DataType::U16 => |bytes| pod_read_unaligned::<u16>(bytes).into(),
            DataType::I16 => |bytes| pod_read_unaligned::<i16>(bytes).into(),
            DataType::U32 => |bytes| pod_read_unaligned::<u32>(bytes) as f32,
            DataType::I32 => |bytes| pod_read_unaligned::<i32>(bytes) as f32,
            other => {
                return refuse(Error::unsupported(format!(
                    "a surface cannot be stored as {other}"
                )));
            }
        };
        let bytes = reader.read(&volume, Block::new([0; 4], [1, 1, rows, columns]))?;
        let values = bytes.chunks(info.data_type.size()).map(convert).collect();
        Ok(Self { shape: [rows, columns], values })
    }

    /// Applies this plane as a mask, which may be finer than the grid. A point becomes a hole if any pixel over it is not set.
    fn punch(&self, grid_shape: [usize; 2], points: &mut [[f32; 3]]) -> Result<()> {
        if (0..2).any(|axis| !self.shape[axis].is_multiple_of(grid_shape[axis])) {
            return Err(Error::corrupt(format!(
                "mask.tif is {:?}, which is no multiple of the grid's {grid_shape:?}",
                self.shape
            )));
        }
        // The format keeps 255. A mask of zeros and ones can only mean to keep its ones.
        let kept = if self.values.iter().all(|&value| value <= 1.0) { 1.0 } else { 255.0 };
        let [rows_per_point, columns_per_point] =
            [0, 1].map(|axis| self.shape[axis] / grid_shape[axis]);
        for (at, _) in self.values.iter().enumerate().filter(|&(_, &value)| value < kept) {
            let (row, column) = (at / self.shape[1], at % self.shape[1]);
            points[row / rows_per_point * grid_shape[1] + column / columns_per_point] = HOLE;
        }
        Ok(())
    }
}
