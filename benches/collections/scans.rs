//! The collection: abdominal CT scans in outline, with an organ and a tumour as their labels.

use std::{
    array::from_fn,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use rand::{Rng, RngExt};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use voxfeed::{DataType, SampleRng, Seed, datasets::Collection};

/// For each axis of a file, the world's axis that it runs along and its sign: PLS, LPS, LAS, RAS
/// and LPI.
const ORIENTATIONS: [[(usize, f32); 3]; 5] = [
    [(1, -1.0), (0, -1.0), (2, 1.0)],
    [(0, -1.0), (1, -1.0), (2, 1.0)],
    [(0, -1.0), (1, 1.0), (2, 1.0)],
    [(0, 1.0), (1, 1.0), (2, 1.0)],
    [(0, -1.0), (1, -1.0), (2, -1.0)],
];
const SLICE_SPACINGS: [f32; 6] = [1.5, 2.0, 2.5, 2.5, 3.0, 4.0];
/// What a scanner stores outside its round field of view.
const OUTSIDE: i16 = -1024;

/// A folder with `images/NAME.nii.gz` and `labels/NAME.nii.gz` for each case.
#[derive(Clone, Deserialize, Serialize)]
pub struct Scans {
    folder: PathBuf,
    pub count: usize,
}

impl Scans {
    /// The scans in `parent`, where they are written unless an earlier run has left them. They have
    /// `side` voxels across, and about so many `slices`.
    pub fn in_folder(parent: &Path, count: usize, side: usize, slices: usize) -> Result<Self> {
        let folder = parent.join(format!("ct-{count}x{side}x{slices}"));
        if !folder.exists() {
            let unfinished = TempDir::new_in(parent)?;
            let scans = Self { folder: unfinished.path().into(), count };
            for kind in ["images", "labels"] {
                fs::create_dir(scans.folder.join(kind))?;
            }
            (0..count).into_par_iter().try_for_each(|number| {
                Scan::new(number, side, slices).write(&scans.paths(number))
            })?;
            fs::rename(unfinished.keep(), &folder)?;
        }
        Ok(Self { folder, count })
    }

    pub fn open(&self) -> Result<Collection> {
        let [images, labels] = self.named("*");
        Ok(Collection::labelled(images, labels)?)
    }

    /// The paths of one case's image and label.
    pub fn paths(&self, number: usize) -> [PathBuf; 2] {
        self.named(&format!("case_{number:05}"))
    }

    fn named(&self, name: &str) -> [PathBuf; 2] {
        ["images", "labels"].map(|kind| self.folder.join(format!("{kind}/{name}.nii.gz")))
    }
}

/// An ellipsoid in RAS, where the scan reaches from −1 to 1.
struct Part {
    centre: [f32; 3],
    radii: [f32; 3],
    hounsfield: i16,
    id: u8,
}

/// One case. Its arrays are in the file's order, with x first.
struct Scan {
    lengths: [usize; 3],
    spacing: [f32; 3],
    orientation: [(usize, f32); 3],
    /// Later parts cover earlier ones.
    parts: Vec<Part>,
    rng: SampleRng,
}

impl Scan {
    fn new(number: usize, side: usize, slices: usize) -> Self {
        let mut rng = Seed::new(number as u64).rng();
        let (across, slice) = (rng.random_range(0.6..1.0), rng.random_range(0..6));
        let slices = rng.random_range(slices - slices / 8..=slices + slices / 8);
        let mut part = |centre: [f32; 3], radii: [f32; 3], hounsfield, id| Part {
            centre: centre.map(|at| at + rng.random_range(-0.03..0.03)),
            radii: radii.map(|radius| radius * rng.random_range(0.93..1.07)),
            hounsfield,
            id,
        };
        let parts = vec![
            part([0.0; 3], [0.88, 0.66, 9.0], -100, 0),        // Fat
            part([0.0; 3], [0.76, 0.55, 9.0], 45, 0),          // Soft tissue
            part([0.38, 0.0, 1.0], [0.28, 0.4, 0.6], -820, 0), // Lungs
            part([-0.38, 0.0, 1.0], [0.28, 0.4, 0.6], -820, 0),
            part([0.0, -0.38, 0.0], [0.1, 0.1, 9.0], 450, 0), // Spine
            part([0.3, 0.08, -0.1], [0.34, 0.32, 0.45], 110, 1), // Liver
            part([0.35, 0.1, -0.1], [0.09, 0.09, 0.12], 60, 2), // Tumour
        ];
        Self {
            lengths: [side, side, slices],
            spacing: [across, across, SLICE_SPACINGS[slice]],
            orientation: ORIENTATIONS[number % ORIENTATIONS.len()],
            parts,
            rng,
        }
    }

    fn write(mut self, [image, label]: &[PathBuf; 2]) -> Result<()> {
        let create = |path, data_type| -> Result<_> {
            // Level 1 would leave the noise almost uncompressed.
            let mut file = GzEncoder::new(File::create(path)?, Compression::new(2));
            file.write_all(&self.header(data_type))?;
            Ok(file)
        };
        let (mut image, mut label) = (create(image, DataType::I16)?, create(label, DataType::U8)?);
        let [width, height, depth] = self.lengths;
        let (mut values, mut ids) = (vec![0; width * height], vec![0; width * height]);
        for z in 0..depth {
            for (y, (values, ids)) in
                values.chunks_mut(width).zip(ids.chunks_mut(width)).enumerate()
            {
                self.draw_row([y, z], values, ids);
            }
            image.write_all(bytemuck::cast_slice(&values))?;
            label.write_all(&ids)?;
        }
        image.finish()?;
        label.finish()?;
        Ok(())
    }

    fn draw_row(&mut self, [y, z]: [usize; 2], values: &mut [i16], ids: &mut [u8]) {
        values.fill(OUTSIDE);
        ids.fill(0);
        let air =
            Part { centre: [0.0; 3], radii: [1.0, 1.0, f32::INFINITY], hounsfield: -1000, id: 0 };
        for part in [&air].into_iter().chain(&self.parts) {
            let span = self.span(part, [y, z]);
            values[span.clone()].fill(part.hounsfield);
            ids[span].fill(part.id);
        }
        // The difference of two bytes, as noise with a deviation of 17.
        let in_view = &mut values[self.span(&air, [y, z])];
        let mut noise = vec![[0u8; 2]; in_view.len()];
        self.rng.fill_bytes(noise.as_flattened_mut());
        for (value, [a, b]) in in_view.iter_mut().zip(noise) {
            *value += (i16::from(a) - i16::from(b)).div_euclid(6);
        }
    }

    /// The voxels of a row that lie in `part`.
    fn span(&self, part: &Part, [y, z]: [usize; 2]) -> std::ops::Range<usize> {
        let [[x0, rx], [y0, ry], [z0, rz]] = from_fn(|axis| {
            let ((world, sign), half) = (self.orientation[axis], self.lengths[axis] as f32 / 2.0);
            [half * (1.0 + sign * part.centre[world]), half * part.radii[world]]
        });
        let rest = 1.0 - ((y as f32 - y0) / ry).powi(2) - ((z as f32 - z0) / rz).powi(2);
        let reach = rx * rest.max(0.0).sqrt();
        let [first, end] = [x0 - reach, x0 + reach].map(|x| (x as usize).min(self.lengths[0]));
        first..end
    }

    /// A NIfTI-1 header, in millimetres and with an `sform`.
    fn header(&self, data_type: DataType) -> [u8; 352] {
        let mut affine = [[0f32; 4]; 3];
        for (axis, (world, sign)) in self.orientation.into_iter().enumerate() {
            affine[world][axis] = sign * self.spacing[axis];
            affine[world][3] = -affine[world][axis] * self.lengths[axis] as f32 / 2.0;
        }
        let ([x, y, z], [dx, dy, dz]) = (self.lengths.map(|it| it as u16), self.spacing);
        let code_and_bits: [u16; 2] = if data_type == DataType::I16 { [4, 16] } else { [2, 8] };
        let fields: [(usize, &[u8]); 9] = [
            (0, &348u32.to_le_bytes()),
            (40, &bytemuck::cast::<_, [u8; 16]>([3, x, y, z, 1, 1, 1, 1])),
            (70, bytemuck::cast_slice(&code_and_bits)),
            (76, &bytemuck::cast::<_, [u8; 16]>([1.0, dx, dy, dz])),
            (108, &352f32.to_le_bytes()),
            (123, &[2]),
            (254, &[1]),
            (280, bytemuck::cast_slice(&affine)),
            (344, b"n+1"),
        ];
        let mut header = [0; 352];
        for (offset, bytes) in fields {
            header[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        header
    }
}
