//! NIfTI. The header comes last, once the array has its final place. For `.nii.gz`, the voxels wait in a
//! plain file until then.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
};

use half::f16;

use super::{ArraySpec, Sink, gzip, raw::RawFile};
use crate::{
    Block, DataType, Error, Result, Scaling, World,
    array::extra_metadata::ExtraMetadata,
    formats::nifti::{
        extension::{Extension, FLAG_BYTES},
        header::{DATA_TYPES, Field, Header, LABEL_INTENT, TIME_UNITS, Version},
    },
};

/// Room for the digits of a place that changes before the header is written.
const SPARE_BYTES: usize = 512;

struct NiftiSink {
    plain: RawFile,
    spec: ArraySpec,
    /// The bytes of the extension, or 0 if there is none.
    extension_len: usize,
    /// Where the plain file goes as gzip, if it is not the output itself.
    compressed: Option<PathBuf>,
}

pub(super) fn create(path: &Path, spec: &ArraySpec) -> Result<Box<dyn Sink>> {
    NiftiSink::create(path, spec, None)
}

pub(super) fn create_compressed(path: &Path, spec: &ArraySpec) -> Result<Box<dyn Sink>> {
    NiftiSink::create(&path.with_extension("plain"), spec, Some(path.into()))
}

impl NiftiSink {
    fn create(
        plain: &Path,
        spec: &ArraySpec,
        compressed: Option<PathBuf>,
    ) -> Result<Box<dyn Sink>> {
        if spec.bytes() == 0 {
            return Err(Error::unsupported(format!(
                "a NIfTI file cannot hold the empty shape {:?}",
                spec.lengths()
            )));
        }
        let extension_len =
            extension(spec).text().map_or(0, |text| Extension::len_for(&text, SPARE_BYTES));
        let start = version(spec).header_bytes() + FLAG_BYTES + extension_len;
        let plain = RawFile::create(plain, start, spec.all_channels(), stored_type(spec).size())?;
        Ok(Box::new(Self { plain, spec: spec.clone(), extension_len, compressed }))
    }
}

impl Sink for NiftiSink {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        let voxels = match self.spec.data_type {
            DataType::F16 => Cow::Owned(widened(voxels)),
            _ => Cow::Borrowed(voxels),
        };
        // A block has the channels of each time point together, and the file the time points of each channel.
        let (channels, times) = (self.spec.shape[0] as i64, self.spec.time_points as i64);
        let [count, depth, height, width] = block.shape;
        for (mut channel, voxels) in
            block.split([1, depth, height, width]).zip(voxels.chunks(voxels.len() / count))
        {
            channel.origin[0] = channel.origin[0] % channels * times + channel.origin[0] / channels;
            self.plain.write(channel, voxels)?;
        }
        Ok(())
    }

    fn finish(&mut self, spec: &ArraySpec) -> io::Result<()> {
        let file = &mut self.plain.file;
        file.rewind()?;
        file.write_all(&header(spec, self.extension_len).bytes)?;
        if self.extension_len > 0 {
            let text = extension(spec).text().unwrap_or_default();
            file.write_all(&Extension::bytes(&text, self.extension_len))?;
        }
        Ok(())
    }

    fn pack(&mut self, goes_on: &mut dyn FnMut() -> bool) -> io::Result<()> {
        let Some(path) = &self.compressed else { return Ok(()) };
        gzip::compress(&self.plain.file, &mut File::create(path)?, goes_on)
    }
}

/// NIfTI has neither booleans nor half floats.
fn stored_type(spec: &ArraySpec) -> DataType {
    match spec.data_type {
        DataType::Bool => DataType::U8,
        DataType::F16 => DataType::F32,
        other => other,
    }
}

fn widened(halves: &[u8]) -> Vec<u8> {
    halves
        .as_chunks()
        .0
        .iter()
        .flat_map(|&half| f16::from_le_bytes(half).to_f32().to_le_bytes())
        .collect()
}

/// Fewer tools read NIfTI-2, so it is only for numbers that NIfTI-1 cannot hold.
fn version(spec: &ArraySpec) -> Version {
    let is_short = spec.lengths().iter().all(|&len| len <= i16::MAX as usize);
    let fits = |it: Scaling| (it.scale as f32).is_normal() && (it.offset as f32).is_finite();
    if is_short && spec.extra.scaling.is_none_or(fits) { Version::One } else { Version::Two }
}

/// X, y and z, and then time, channels or both.
fn lengths(spec: &ArraySpec) -> Vec<usize> {
    let [channels, depth, height, width] = spec.shape;
    let mut lengths = vec![width, height, depth];
    lengths.extend([spec.time_points, channels].into_iter().filter(|&len| len > 1));
    if lengths.len() == 3 && spec.axes.spatial_rank() == 2 {
        lengths.pop();
    }
    lengths
}

/// What a reader could not tell from the header.
fn extension(spec: &ArraySpec) -> Extension {
    let ExtraMetadata { place, geo_keys, alpha, channel_names, .. } = spec.extra.clone();
    let is_ambiguous = spec.time_points > 1 || spec.axes.spatial_rank() == 2 && spec.shape[0] > 1;
    let extra = ExtraMetadata {
        axes: is_ambiguous.then(|| String::from_iter(spec.letters())),
        place: place.filter(|place| place.world != World::Patient),
        geo_keys,
        alpha,
        channel_names,
        ..ExtraMetadata::default()
    };
    // A NaN is missing anyway.
    let nodata = spec.nodata.as_deref().filter(|it| !spec.data_type.any_not_finite(it));
    let nodata =
        nodata.map(|it| if spec.data_type == DataType::F16 { widened(it) } else { it.into() });
    Extension::new(extra, nodata.as_deref().map(|it| (it, stored_type(spec))))
}

fn header(spec: &ArraySpec, extension_len: usize) -> Header {
    let (mut header, lengths, data_type) =
        (Header::new(version(spec)), lengths(spec), stored_type(spec));
    let padded = lengths.iter().copied().chain([1; 7]).take(7);
    header.set(Field::DIM, [lengths.len()].into_iter().chain(padded).map(|len| len as f64));
    let &(code, ..) = DATA_TYPES.iter().find(|it| it.1 == data_type).expect("NIfTI has the type");
    header.set(Field::DATATYPE, [code]);
    header.set(Field::BITPIX, [8.0 * data_type.size() as f64]);
    header.set(Field::VOX_OFFSET, [(header.bytes.len() + FLAG_BYTES + extension_len) as f64]);
    header.set(Field::SCALING, spec.extra.scaling.map_or([1.0, 0.0], |it| [it.scale, it.offset]));
    if spec.extra.is_labels {
        header.set(Field::INTENT_CODE, [LABEL_INTENT]);
    }
    let (time_step, time_unit) =
        spec.time_step.clone().filter(|_| lengths.len() > 3).unwrap_or((1.0, String::new()));
    header.set(Field::PIXDIM, [1.0, 1.0, 1.0, 1.0, time_step, 1.0, 1.0, 1.0]);
    let space_unit = spec.extra.place.as_ref().map_or(0, |place| header.set_place(place));
    let is_named = |name: &&str| super::ome::time_unit(name) == super::ome::time_unit(&time_unit);
    let time_unit = TIME_UNITS.iter().find(|(_, name)| is_named(name)).map_or(0, |&(code, _)| code);
    header.set(Field::XYZT_UNITS, [f64::from(space_unit | time_unit)]);
    header
}
