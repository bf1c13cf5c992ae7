//! Checks that a model can take nearly all of a GPU after its loaders have filled their caches.

use std::{thread, time::Duration};

use anyhow::{Context, Result, ensure};
use burn::Tensor;
use cubecl::{prelude::Client, server::Handle};
use voxfeed::{Device, burn_device, prelude::*};
use voxfeed_benches::Report;
use voxfeed_kernels::GpuGauge;

use crate::ours::Setup;

/// The model takes this many hundredths of the card at once, and then the rest one by one.
const AT_ONCE: usize = 90;
const AT_LAST: usize = 96;
const PAUSE: Duration = Duration::from_millis(200);

type Loader = DataLoader<Batch<Place>>;

pub fn check(volume: &Volume, side: usize, device: &Device, report: &mut Report) -> Result<()> {
    let client = device.client();
    let Some(gauge) = GpuGauge::of(&client) else { return Ok(()) };
    let (_, total) = gauge.free_and_total().context("the GPU has failed")?;
    let build = |seed| -> Result<Loader> {
        let builder = Setup::default_for(8000).builder(Case::new("ct", volume.clone()), side)?;
        Ok(builder.seed(seed).build(&burn_device(device).autodiff())?)
    };
    let loaders = [build(0)?, build(1)?];
    let mut note = |taken: usize| {
        for (name, loader) in ["training", "validation"].iter().zip(&loaders) {
            let bytes = loader.statistics().sampler.brick_cache_bytes;
            report
                .note(format!("model with {taken}%, bricks for {name}, MiB"), (bytes >> 20) as f64);
        }
    };
    loaders.iter().try_for_each(|loader| train(loader, 1000))?;
    note(0);

    let mut model = Vec::new();
    for _ in 0..AT_ONCE / 10 {
        model.push(allocate(&client, total / 10)?);
    }
    loaders.iter().try_for_each(|loader| train(loader, 50))?;
    note(AT_ONCE);
    for _ in AT_ONCE..AT_LAST {
        thread::sleep(PAUSE);
        model.push(allocate(&client, total / 100)?);
    }
    loaders.iter().try_for_each(|loader| train(loader, 50))?;
    note(AT_LAST);
    Ok(())
}

fn allocate(client: &Client, bytes: usize) -> Result<Handle> {
    let handle = client.memory_dedicated_allocation((), |()| client.empty(bytes));
    client.check([&handle]).context("the model has run out of memory")?;
    Ok(handle)
}

/// Learns by gradient descent that a crop is 1 times itself.
fn train(loader: &Loader, steps: usize) -> Result<()> {
    let mut weight = 0f32;
    for batch in loader.iter().take(steps) {
        let crops = batch?.tensor::<5>("ct")?.flatten::<1>(0, 4);
        let parameter = Tensor::<1>::from_floats([weight], &crops.device()).require_grad();
        let loss = (crops.clone() * parameter.clone() - crops).square().mean();
        let gradient = parameter.grad(&loss.backward()).context("no gradient")?;
        weight -= 0.25 * gradient.into_scalar::<f32>();
    }
    ensure!((weight - 1.0).abs() < 1e-3, "the model has learnt {weight}");
    Ok(())
}
