//! `voxfeed label`: the connected components above a threshold.

mod stats;

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use anyhow::{Result, ensure};
use voxfeed_io::{Block, DataType, OutputFile, Volume, Writer};
use voxfeed_ops::{
    Device, Image,
    analysis::{self, Components, Connectivity, Filter, Labelling, Selection, SparseMask},
};

use crate::{arguments::InputWithNodata, job::Job, load::load_for_threshold};

/// A dense volume of this size takes about 2.5 GB.
const MAX_DENSE_VOXELS: usize = 1 << 28;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: InputWithNodata,
    /// What to write: .npy, .zarr, .tif, .nii or .nii.gz with uint32 ids, or .png with uint16
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// A voxel's neighbours: 4 or 8 in 2D, and 6, 18 or 26 in 3D [default: 4 or 6]
    #[arg(long, value_name = "N")]
    connectivity: Option<usize>,
    /// Label the voxels above this value
    #[arg(long, value_name = "T", default_value_t = 0.0, allow_hyphen_values = true)]
    threshold: f64,
    /// Join neighbours only if their values are equal
    #[arg(long)]
    multi_label: bool,
    /// Stream IN into a sparse mask, as happens by itself above 2^28 voxels
    #[arg(long, conflicts_with = "multi_label")]
    sparse: bool,
    /// Drop components of fewer voxels
    #[arg(long, value_name = "VOXELS")]
    min_size: Option<usize>,
    /// Drop components of more voxels
    #[arg(long, value_name = "VOXELS")]
    max_size: Option<usize>,
    /// Of those that remain, keep the K largest
    #[arg(long, value_name = "K")]
    largest: Option<usize>,
    /// Write each component's size, bounding box and centroid, and with --multi-label its id in IN
    #[arg(long, value_name = "F.csv")]
    stats: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    ensure!(!arguments.threshold.is_nan(), "--threshold must be a number, not NaN");
    if let Some(stats) = arguments.stats.as_deref().and_then(resolved) {
        let is_apart = resolved(&arguments.output).is_none_or(|output| !stats.starts_with(output));
        ensure!(is_apart, "--stats must lie apart from OUT");
    }
    let volume = arguments.input.open()?;
    let (info, rank) = (volume.info(), volume.info().axes.spatial_rank());
    let connectivity =
        Connectivity::with_neighbours(arguments.connectivity.unwrap_or(2 * rank), rank)?;
    let selection = Selection::Above(arguments.threshold);
    let is_large = info.bounds().voxels() > MAX_DENSE_VOXELS;
    let is_sparse = arguments.sparse || (is_large && !arguments.multi_label && info.shape[0] == 1);
    let device = device.map_or_else(Device::best, Ok)?;

    Job::run(|job| {
        let mut output = Output::create(arguments, &volume)?;
        let stats = arguments.stats.as_ref().map(|path| OutputFile::derived(path, &volume));
        let mut stats = stats.transpose()?;
        let mut write_stats = |components: &Components, original_ids: Option<&[String]>| {
            let Some(file) = &mut stats else { return anyhow::Ok(()) };
            let regions = components.regions()?;
            Ok(file.append(|file| stats::write_csv(file, &regions, original_ids, rank))?)
        };
        let counts = if is_sparse {
            let progress = |done| job.report(done / 2.0);
            let mask = SparseMask::from_volume(&device, &volume, selection, progress)?;
            let components = arguments.filter(mask.label(connectivity)?)?;
            output.write_sparse(&mask, components.labels(), info.shape, job)?;
            write_stats(&components, None)?;
            components.counts().to_vec()
        } else {
            let image = load_for_threshold(&volume, Some(device))?;
            job.check(0.5)?;
            let labelling = Labelling::new(connectivity).selection(selection);
            let labelling = labelling.multi_label(arguments.multi_label);
            let components = arguments.filter(analysis::label(&image, labelling)?)?;
            let has_original_ids = arguments.multi_label && arguments.stats.is_some();
            let original_ids =
                has_original_ids.then(|| stats::spell(components.source_values(&image)?));
            write_stats(&components, original_ids.transpose()?.as_deref())?;
            let counts = components.counts().to_vec();
            output.write(info.bounds(), components.into_labels())?;
            counts
        };
        job.check(1.0)?;
        output.writer.finish()?;
        stats.map(OutputFile::finish).transpose()?;
        Ok(writeln!(io::stdout(), "components: {}", counts.iter().sum::<usize>())?)
    })
}

/// Where `path` really lies, if its folder exists.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = path::absolute(path).ok()?;
    let path = path.canonicalize().unwrap_or(path);
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

impl Arguments {
    fn filter(&self, components: Components) -> Result<Components> {
        if self.min_size.or(self.max_size).or(self.largest).is_none() {
            return Ok(components);
        }
        let filter = Filter::default().min_size(self.min_size.unwrap_or(0));
        let filter = self.max_size.map_or(filter, |voxels| filter.max_size(voxels));
        Ok(components.filter(self.largest.map_or(filter, |count| filter.largest(count)))?)
    }
}

struct Output {
    writer: Writer,
    is_png: bool,
}

impl Output {
    fn create(arguments: &Arguments, volume: &Volume) -> Result<Self> {
        let is_png = arguments.output.extension().is_some_and(|it| it.eq_ignore_ascii_case("png"));
        let data_type = if is_png { DataType::U16 } else { DataType::U32 };
        Ok(Self { writer: Writer::for_labels(&arguments.output, volume, data_type)?, is_png })
    }

    fn write(&mut self, block: Block, labels: Image) -> Result<()> {
        let bytes = labels.into_bytes()?;
        if !self.is_png {
            return Ok(self.writer.write(block, &bytes)?);
        }
        let mut narrow = Vec::with_capacity(2 * block.voxels());
        for id in bytes.as_chunks::<4>().0 {
            ensure!(id[2..] == [0; 2], "a PNG holds up to 65,535 components; write another format");
            narrow.extend(&id[..2]);
        }
        Ok(self.writer.write(block, &narrow)?)
    }

    /// Writes only the cells that have an active voxel.
    fn write_sparse(
        &mut self,
        mask: &SparseMask,
        labels: &Image,
        shape: [usize; 4],
        job: &Job,
    ) -> Result<()> {
        // Each is a multiple of a Zarr output's chunk.
        let cell = if shape[1] < 16 { [16, 512, 512] } else { [64, 256, 256] };
        let corner = |leaf: [i32; 3]| [0, 1, 2].map(|axis| leaf[axis] - leaf[axis] % cell[axis]);
        let origins = BTreeSet::from_iter(mask.grid().read_leaf_origins()?.into_iter().map(corner));
        for (number, &origin) in origins.iter().enumerate() {
            let length =
                |axis: usize| (shape[1 + axis] - origin[axis] as usize).min(cell[axis] as usize);
            let (lengths @ [depth, height, width], [z, y, x]) =
                ([0, 1, 2].map(length), origin.map(i64::from));
            let block = Block::new([0, z, y, x], [1, depth, height, width]);
            self.write(block, mask.paint(labels, origin, lengths)?)?;
            job.check(0.5 + number as f64 / origins.len() as f64 / 2.0)?;
        }
        Ok(())
    }
}
