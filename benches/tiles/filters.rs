//! Ridge filters by tiles, beside reading and writing alone.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use voxfeed::{
    Apply, DataType, Sampler, Seed, Values,
    io::{
        Block, OutputArray, Reader,
        tiled::{Draft, Job, Layout},
    },
    pipeline::{Plan, Step},
    prelude::*,
};
use voxfeed_benches::{Report, Settings, copy_rate};

use crate::{discarding, scan, time};

/// So many pieces are read and written at once, as `Apply` writes them.
const WRITERS: usize = 8;
const PIECE_BYTES: usize = 256 << 20;

pub fn measure(settings: &Settings, report: &mut Report) -> Result<()> {
    let steps: [(&str, Step); 3] = [
        ("frangi, one scale", Frangi::new().sigmas([2.0]).into()),
        ("frangi, default scales", Frangi::new().into()),
        ("structure tensor", StructureTensor::new(1.0, 1.5).into()),
    ];
    for (name, step) in steps.into_iter().filter(|(name, _)| settings.selects(name)) {
        let is_on_gpu = settings.device.cuda_index().is_some();
        let (volume, plan) = (
            scan([if is_on_gpu { 16 } else { 3 }; 3], settings)?,
            Pipeline::new().then(step).plan(&[Seed::new(0)])?,
        );
        let (layout, piece) = one_piece(&volume, &plan, settings)?;
        let tiled = |path: &Path| {
            let apply = Apply::new(&volume, &plan).device(&settings.device);
            let apply = if settings.is_tiny { apply.tile([16; 3]) } else { apply };
            Ok(discarding(path, || apply.write(path)).map(drop)?)
        };
        let tiled = time(settings, tiled)?;
        let alone = time(settings, |path| {
            discarding(path, || read_and_write(&volume, &layout, &piece, path))
        })?;
        let moved =
            volume.info().bounds().voxels() * (1 + layout.array().shape()[0] * size_of::<f32>());
        let samples = vec![
            ("voxfeed".into(), vec![tiled]),
            ("reading and writing alone".into(), vec![alone]),
        ];
        report.add(
            name,
            json!({"shape": volume.info().shape}),
            moved as f64 / copy_rate(settings),
            samples,
        );
    }
    Ok(())
}

/// The layout of the plan's result, and the result for a piece, which compresses as all others do.
fn one_piece(volume: &Volume, plan: &Plan, settings: &Settings) -> Result<(Layout, Vec<u8>)> {
    let mut sampler = Sampler::with_cache(&settings.device, 64 << 20)?;
    let mut result = |block| {
        plan.apply_to(sampler.sample(&[Crop::of_block(volume, block)], Values::Float)?, Role::Image)
    };
    let (mut shape, channels) =
        (volume.info().shape, result(Block::new([0; 4], [1; 4]))?.shape()[1]);
    shape[0] = channels;
    let array = OutputArray::computed(volume, shape, DataType::F32);
    let layout = Layout::new(array, PIECE_BYTES / channels / size_of::<f32>(), None)?;
    let piece = result(Block::new([0; 4], layout.shard_shape()))?.download()?.to_vec();
    Ok((layout, piece))
}

/// Reads all of `volume` on the host, and writes the voxels of one `piece` to each shard of the output.
fn read_and_write(volume: &Volume, layout: &Layout, piece: &[u8], path: &Path) -> Result<()> {
    let job = Job::default();
    let (reader, draft) = (Reader::builder().build()?, Draft::open(path, layout.clone(), &job)?);
    let blocks =
        Vec::from_iter(Block::new([0; 4], layout.array().shape()).split(layout.shard_shape()));
    let copy = |&block: &Block| {
        let [_, depth, height, width] = block.shape;
        reader.read(volume, Block::new(block.origin, [1, depth, height, width]))?;
        draft.write(block, &[&piece[..block.voxels() * size_of::<f32>()]])
    };
    std::thread::scope(|scope| {
        let share = |first| {
            scope.spawn({
                let (blocks, copy) = (&blocks, &copy);
                move || blocks.iter().skip(first).step_by(WRITERS).try_for_each(copy)
            })
        };
        Vec::from_iter((0..WRITERS).map(share))
            .into_iter()
            .try_for_each(|it| it.join().expect("it does not panic"))
    })?;
    let no_level = |_, _: &[u8]| -> Result<Vec<u8>> { unreachable!("the layout has no pyramid") };
    draft.finish(no_level, || std::ops::ControlFlow::Continue(())).map(drop)
}
