//! voxfeed's batches on the model's device, wherever its kernels run.

use std::{sync::mpsc, thread};

use anyhow::Result;
use voxfeed::{Batch, DataLoader, Device, burn_device};

use crate::data::{Inputs, Targets};

pub fn with_batches<T>(
    loader: &DataLoader<Batch<Targets>>,
    kernels: &Device,
    model: &Device,
    consume: impl FnOnce(&mut dyn Iterator<Item = Result<Inputs>>) -> Result<T>,
) -> Result<T> {
    let batches = || loader.iter().map(|batch| Inputs::of(&batch?));
    if kernels == model {
        return consume(&mut batches());
    }
    // As in Burn's loader, the upload is not the training thread's work.
    let upload = |Inputs { crops, planes, neighbours }| {
        let device = burn_device(model);
        let inputs = Inputs {
            crops: crops.to_device(&device),
            planes: planes.to_device(&device),
            neighbours: neighbours.to_device(&device),
        };
        device.sync()?;
        Ok(inputs)
    };
    thread::scope(|scope| {
        let (sender, uploaded) = mpsc::sync_channel(1);
        scope.spawn(move || {
            batches().try_for_each(|inputs| sender.send(inputs.and_then(upload)).ok())
        });
        consume(&mut uploaded.into_iter())
    })
}
