//! The same batches without voxfeed: Burn's multi-threaded loader, zarrs, and loops on the host.

mod augment;
mod filter;
mod grain;
mod store;
mod voxels;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result, ensure};
use burn::{
    data::{
        dataloader::{DataLoader, DataLoaderBuilder, batcher::Batcher},
        dataset::{Dataset, DatasetError},
    },
    prelude::*,
    tensor::{DType, FloatDType, bf16},
};
use itertools::izip;
use voxfeed::{Seed, burn_device};

use self::store::Store;
use crate::{
    data::{self, Inputs, Spacing, Targets, Tip, Tips},
    frame::Frame,
    learn::to_host,
    preset::Preset,
};

pub struct Conventional {
    tips: Arc<Tips>,
    stores: Vec<Store>,
    seed: Seed,
    drawn: AtomicU64,
}

#[derive(Clone, Debug)]
struct Item {
    /// The bytes of the preset's floats.
    crop: Vec<u8>,
    planes: Vec<f32>,
    neighbours: Vec<u8>,
}

impl Conventional {
    /// It fails for volumes other than local Zarr arrays of bytes.
    pub fn open(tips: &Arc<Tips>, seed: u64) -> Result<Self> {
        let stores = tips.volumes().map(Store::open).collect::<Result<_>>()?;
        Ok(Self { tips: Arc::clone(tips), stores, seed: Seed::new(seed), drawn: 0.into() })
    }

    /// For one epoch of `batches`, which the workers share evenly.
    pub fn loader(
        self: &Arc<Self>,
        workers: usize,
        batches: usize,
        device: &Device,
    ) -> Arc<dyn DataLoader<Inputs>> {
        let preset = &self.tips.preset;
        DataLoaderBuilder::new(Collate(preset.clone()))
            .batch_size(preset.batch_size)
            .num_workers(workers)
            .set_device(device.clone())
            .build(Epoch(Arc::clone(self), batches * preset.batch_size))
    }

    /// Both pipelines make a batch of the same tips, without augmentation, and must agree.
    pub fn check_against_voxfeed(&self, device: &voxfeed::Device) -> Result<()> {
        let (preset, device) = (&self.tips.preset, burn_device(device));
        let tips = Arc::new(self.tips.respaced(Spacing::Even(preset.batch_size as u64)));
        let items = (0..preset.batch_size as u64).map(|index| self.item(&tips, index));
        let theirs = Collate(preset.clone()).batch(items.collect::<Result<_>>()?, &device);
        let batch =
            data::loader(&tips).build(&device)?.iter().next().context("the loader has ended")?;
        let ours = Inputs::of(&batch?)?;

        let arrays = |Inputs { crops, planes, neighbours }| {
            anyhow::Ok([to_host(crops)?, to_host(planes)?, to_host(neighbours.float())?])
        };
        for (name, ours, theirs) in
            izip!(["crops", "planes", "neighbours"], arrays(ours)?, arrays(theirs)?)
        {
            let size: f64 = ours.iter().map(|value| f64::from(value.abs())).sum();
            let error: f64 = izip!(ours, theirs).map(|(a, b)| f64::from((a - b).abs())).sum();
            ensure!(
                error <= 0.01 * size,
                "the two pipelines' {name} differ by {:.1}%",
                100.0 * error / size
            );
        }
        Ok(())
    }

    fn item(&self, tips: &Tips, index: u64) -> Result<Item> {
        let (preset, rng) = (&tips.preset, &mut self.seed.child(index).rng());
        for tip in tips.candidates(index, rng) {
            let Some(frame) = self.frame(&tip)? else { continue };
            let frame = tips.jitter(frame, rng);
            let mut crop = voxels::sample(&self.stores[tip.scan], &frame, preset)?;
            augment::standardise(&mut crop);
            if tips.spacing == Spacing::Random {
                augment::vary(&mut crop, preset, rng);
            }
            let targets = Targets::new(&tip, &frame, preset);
            let crop = match preset.precision {
                FloatDType::BF16 => crop
                    .iter()
                    .map(|&it| bf16::from_f32(it).to_ne_bytes())
                    .collect::<Vec<_>>()
                    .into_flattened(),
                _ => crop.iter().map(|it| it.to_ne_bytes()).collect::<Vec<_>>().into_flattened(),
            };
            return Ok(Item {
                crop,
                planes: targets.planes().collect(),
                neighbours: voxels::neighbours(&targets, preset),
            });
        }
        Err(Tips::no_heading())
    }

    fn frame(&self, tip: &Tip) -> Result<Option<Frame>> {
        let annotated = Frame::on(tip.curve, tip.arc);
        let Some(compass) = self.tips.compass() else { return Ok(Some(annotated)) };
        let window = compass.window(tip.volume, annotated.tip);
        let voxels = self.stores[tip.scan].read(window.origin, window.shape)?;
        let grain = compass.grain(&grain::measure(compass, &voxels, &window));
        Ok(grain.and_then(|grain| grain.frame(annotated.tip, annotated.heading, tip.course)))
    }
}

struct Epoch(Arc<Conventional>, usize);

impl Dataset<Item> for Epoch {
    fn get(&self, _: usize) -> Result<Item, DatasetError> {
        let index = self.0.drawn.fetch_add(1, Ordering::Relaxed);
        self.0
            .item(&self.0.tips, index)
            .map_err(|cause| DatasetError::new(std::io::Error::other(cause)))
    }

    fn len(&self) -> usize {
        self.1
    }
}

struct Collate(Preset);

impl Batcher<Item, Inputs> for Collate {
    fn batch(&self, items: Vec<Item>, device: &Device) -> Inputs {
        let (shape, floats) = (self.0.shape(items.len()), DType::from(self.0.precision));
        let stack = |bytes: fn(&Item) -> &[u8], dtype| {
            TensorData::from_bytes_vec(
                Vec::from_iter(items.iter().map(bytes)).concat(),
                shape,
                dtype,
            )
        };
        let planes = Vec::from_iter(items.iter().flat_map(|item| &item.planes).copied());
        let inputs = Inputs {
            crops: Tensor::from_data(stack(|item| &item.crop, floats), (device, floats)),
            planes: Tensor::from_data(
                TensorData::new(planes, [items.len(), 1, self.0.planes.len(), 3]),
                device,
            ),
            neighbours: Tensor::from_data(
                stack(|item| &item.neighbours, DType::U8),
                (device, DType::U8),
            ),
        };
        // A device that has failed says so at the model's next step.
        let _ = device.flush();
        inputs
    }
}
